//! Child processes, which never outlive their test.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use super::{eventually, until};

pub const BINARY: &str = env!("CARGO_BIN_EXE_splitway");

pub fn splitway(arguments: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments);
    command
}

/// Runs a command to its end.
pub async fn run(command: &mut Command) -> Output {
    Process::spawn(command).finish().await
}

#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "\n{}\n{}", self.stdout, self.stderr);
        self.stdout
    }
}

/// Killed when dropped. A failing test prints what it wrote.
pub struct Process {
    child: Child,
    pub stdout: Lines,
    pub stderr: Lines,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let mut process = Self::spawn_with_stdout_unread(command);
        process.stdout = Lines::read(process.child.stdout.take().unwrap());
        process
    }

    /// Its standard output is a pipe that fills up.
    pub fn spawn_with_stdout_unread(command: &mut Command) -> Self {
        Self::spawn_as_it_is(command.stdin(Stdio::null()).stdout(Stdio::piped()))
    }

    /// It keeps the standard input and output that the command has.
    pub fn spawn_as_it_is(command: &mut Command) -> Self {
        command.stderr(Stdio::piped());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let stderr = Lines::read(child.stderr.take().unwrap());
        Self { child, stdout: Lines::default(), stderr }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal such as `HUP`.
    pub async fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        run(Command::new("sh").args(["-c", &kill])).await.success();
    }

    /// Waits for it to end, though a process that it has started may still write to its output.
    pub async fn exit_code(&mut self) -> Option<i32> {
        eventually("the process to end", async || self.child.try_wait().unwrap()).await.code()
    }

    /// Waits for it to end by itself.
    pub async fn finish(&mut self) -> Output {
        let code = self.exit_code().await;
        until("the end of its output", async || self.stdout.ended() && self.stderr.ended()).await;
        let (stdout, stderr) = (self.stdout.all().join("\n"), self.stderr.all().join("\n"));
        Output { code, stdout, stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            for (name, lines) in [("stdout", self.stdout.all()), ("stderr", self.stderr.all())] {
                let last = &lines[lines.len().saturating_sub(40)..];
                eprintln!("--- {name} of process {}\n{}", self.child.id(), last.join("\n"));
            }
        }
    }
}

/// What a process has written to one pipe so far.
#[derive(Default)]
pub struct Lines {
    lines: Arc<Mutex<Vec<String>>>,
    reader: Option<JoinHandle<()>>,
}

impl Lines {
    fn read(pipe: impl Read + Send + 'static) -> Self {
        let lines = Arc::<Mutex<Vec<String>>>::default();
        let shared = lines.clone();
        let reader = thread::spawn(move || {
            for line in BufReader::new(pipe).lines().map_while(Result::ok) {
                shared.lock().unwrap().push(line);
            }
        });
        Self { lines, reader: Some(reader) }
    }

    pub fn ended(&self) -> bool {
        self.reader.as_ref().is_none_or(JoinHandle::is_finished)
    }

    pub fn all(&self) -> Vec<String> {
        self.lines.lock().unwrap().clone()
    }

    /// Waits for the first line that `pick` accepts.
    pub async fn find<T>(&self, what: &str, pick: impl Fn(&str) -> Option<T>) -> T {
        eventually(what, async || {
            let ended = self.ended();
            let found = self.all().iter().find_map(|line| pick(line));
            assert!(found.is_some() || !ended, "the output ended without {what}");
            found
        })
        .await
    }

    pub async fn containing(&self, text: &str) -> String {
        self.find(text, |line| line.contains(text).then(|| line.to_owned())).await
    }
}
