//! Both ends of HTTP/1 on bare sockets, for what a library would refuse to send or would hide.

use std::net::{IpAddr, SocketAddr};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

use super::within;

/// One end of a connection. A reset reads as its end.
pub struct Wire<S = TcpStream>(pub BufReader<S>);

impl Wire {
    pub async fn connect(address: SocketAddr) -> Self {
        Self::tcp(TcpStream::connect(address).await.unwrap())
    }

    /// Connects from a chosen loopback address, to stand for another machine.
    pub async fn connect_from(source: IpAddr, address: SocketAddr) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((source, 0).into()).unwrap();
        Self::tcp(socket.connect(address).await.unwrap())
    }

    /// Sends one request on a new connection, and reads the answer.
    pub async fn ask(address: SocketAddr, request: impl AsRef<[u8]>) -> Message {
        let mut wire = Self::connect(address).await;
        wire.send(request).await;
        wire.message().await
    }

    fn tcp(socket: TcpStream) -> Self {
        socket.set_nodelay(true).unwrap();
        Self::over(socket)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Wire<S> {
    pub fn over(stream: S) -> Self {
        Self(BufReader::new(stream))
    }

    /// A peer that has gone is no error here: the next read shows it.
    pub async fn send(&mut self, bytes: impl AsRef<[u8]>) {
        let _ = within("room to write", self.0.write_all(bytes.as_ref())).await;
        let _ = self.0.flush().await;
    }

    /// Closes the sending half only.
    pub async fn finish(&mut self) {
        let _ = self.0.shutdown().await;
    }

    /// Everything until the peer closes.
    pub async fn rest(&mut self) -> String {
        let mut bytes = Vec::new();
        let _ = within("the connection to close", self.0.read_to_end(&mut bytes)).await;
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Exactly so many bytes, or `None` if the connection ends first.
    pub async fn take(&mut self, length: usize) -> Option<String> {
        let mut bytes = vec![0; length];
        within("more bytes", self.0.read_exact(&mut bytes)).await.ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub async fn head(&mut self) -> Message {
        self.try_head().await.expect("the connection ended before a head")
    }

    pub async fn try_head(&mut self) -> Option<Message> {
        let (start, headers) = (self.line().await?, self.fields().await?);
        Some(Message { start, headers, body: String::new(), trailers: Vec::new() })
    }

    /// A request or an answer with its body. For the answer to a HEAD, use `head`.
    pub async fn message(&mut self) -> Message {
        self.try_message().await.expect("the connection ended before a whole message")
    }

    pub async fn try_message(&mut self) -> Option<Message> {
        let head = self.try_head().await?;
        self.body_of(head).await
    }

    /// Reads what follows a head (RFC 9112, section 6.3), or `None` if it is cut short.
    pub async fn body_of(&mut self, mut message: Message) -> Option<Message> {
        let is_answer = message.start.starts_with("HTTP/");
        if is_answer && matches!(message.status(), 100..200 | 204 | 304) {
            return Some(message);
        }
        if message.header("transfer-encoding").is_some() {
            while let size @ 1.. = usize::from_str_radix(&self.line().await?, 16).unwrap() {
                message.body += &self.take(size).await?;
                assert_eq!(self.line().await?, "");
            }
            message.trailers = self.fields().await?;
        } else if let Some(length) = message.header("content-length") {
            message.body = self.take(length.parse().unwrap()).await?;
        } else if is_answer {
            message.body = self.rest().await;
        }
        Some(message)
    }

    async fn fields(&mut self) -> Option<Vec<(String, String)>> {
        let mut fields = Vec::new();
        while let Some((name, value)) = self.line().await?.split_once(':') {
            fields.push((name.to_ascii_lowercase(), value.trim().to_owned()));
        }
        Some(fields)
    }

    async fn line(&mut self) -> Option<String> {
        let mut line = Vec::new();
        within("a line", self.0.read_until(b'\n', &mut line)).await.ok()?;
        Some(String::from_utf8_lossy(line.strip_suffix(b"\r\n")?).into_owned())
    }
}

/// A request or an answer as it was on the wire, with names in lower case.
#[derive(Debug)]
pub struct Message {
    /// The request line or the status line.
    pub start: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
    pub trailers: Vec<(String, String)>,
}

impl Message {
    pub fn status(&self) -> u16 {
        let status = self.start.split(' ').nth(1).and_then(|word| word.parse().ok());
        status.unwrap_or_else(|| panic!("not an answer: {self:?}"))
    }

    pub fn all(&self, name: &str) -> Vec<&str> {
        self.headers.iter().filter(|(its, _)| its == name).map(|(_, value)| &**value).collect()
    }

    /// The value of a header that may come once at most.
    #[track_caller]
    pub fn header(&self, name: &str) -> Option<&str> {
        let values = self.all(name);
        assert!(values.len() <= 1, "{name} is repeated: {values:?}");
        values.first().copied()
    }

    /// What an echoing backend received: a header, the `method` or the `target`.
    #[track_caller]
    pub fn echoed(&self, name: &str) -> Option<&str> {
        self.header(&format!("x-echo-{name}"))
    }
}

/// A backend that the test plays by hand, or hands to a script.
pub struct RawBackend {
    pub address: SocketAddr,
    listener: Option<TcpListener>,
    script: Option<JoinHandle<()>>,
}

impl RawBackend {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { address: listener.local_addr().unwrap(), listener: Some(listener), script: None }
    }

    /// Runs `script` on every connection. Dropping the backend cuts them.
    pub async fn scripted<F>(script: impl Fn(Wire) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut backend = Self::start().await;
        let listener = backend.listener.take().unwrap();
        backend.script = Some(tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (socket, _) = listener.accept().await.unwrap();
                connections.spawn(script(Wire::tcp(socket)));
            }
        }));
        backend
    }

    /// Reads one request on each connection, sends these bytes and closes.
    pub async fn answering(answer: &'static str) -> Self {
        Self::scripted(move |mut wire| async move {
            wire.try_message().await;
            wire.send(answer).await;
        })
        .await
    }

    pub async fn accept(&self) -> Wire {
        let listener = self.listener.as_ref().expect("a script takes the connections");
        Wire::tcp(within("the proxy to connect", listener.accept()).await.unwrap().0)
    }

    /// Its section of the configuration file.
    pub fn toml(&self, name: &str) -> String {
        format!("[backends.{name}]\nendpoints = '{}'\n", self.address)
    }

    /// A file that sends every request to the backend `raw`, by the route `shop`.
    pub fn config(&self) -> String {
        self.toml("raw") + "[routes.shop]\nbackend = 'raw'\n"
    }
}

impl Drop for RawBackend {
    fn drop(&mut self) {
        if let Some(script) = &self.script {
            script.abort();
        }
    }
}
