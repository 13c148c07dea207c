//! Writes the exposure log.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use tokio::task::spawn_blocking;

use crate::control::SharedControl;
use crate::model::ExposureLog;
use crate::telemetry::Outlet;

const SUBJECT: &str = "the exposure log";

/// A file is opened for each batch of lines, so it can be rotated by renaming it.
pub(super) async fn write(lines: Vec<u8>, control: &SharedControl, standard_output: &Outlet) {
    let log = control.borrow().settings.exposure_log.clone();
    let problem = match log {
        Some(_) if lines.is_empty() => return,
        Some(ExposureLog::File(path)) => {
            let append = move || {
                let file = File::options().create(true).append(true).mode(0o640).open(&path);
                let error = file.and_then(|mut file| file.write_all(&lines)).err()?;
                Some(format!("cannot write {}, so its lines are lost: {error}", path.display()))
            };
            spawn_blocking(append).await.ok().flatten()
        }
        Some(ExposureLog::StandardOutput) => {
            standard_output.send(lines);
            None
        }
        None => None,
    };
    control.borrow_mut().set_problem(SUBJECT, problem);
}
