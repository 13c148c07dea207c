//! HTTP/2 as bytes, for a client that ignores what the proxy tells it.

/// The preface and empty SETTINGS.
pub const HTTP2_OPENING: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

/// HEADERS that make up the whole of `GET http://a/`.
pub fn http2_get(stream: u8) -> [u8; 15] {
    [0, 0, 6, 1, 5, 0, 0, 0, stream, 0x82, 0x86, 0x84, 1, 1, b'a']
}
