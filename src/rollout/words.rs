//! Numbers, and other people's words, as a status tells them.

/// How much of someone else's text reaches a status or a log, in characters.
const MOST_QUOTED: usize = 200;

/// A rough span of time, such as "40s", "3m" or "2h".
pub(crate) fn span(seconds: f64) -> String {
    match seconds.max(1.0) {
        seconds @ ..100.0 => format!("{seconds:.0}s"),
        seconds @ ..6000.0 => format!("{:.0}m", seconds / 60.0),
        seconds => format!("{:.0}h", seconds / 3600.0),
    }
}

/// An estimate, rounded up to two significant digits.
pub(super) fn roughly(count: f64) -> u64 {
    let unit = 10f64.powf(count.max(10.0).log10().floor() - 1.0);
    ((count.max(1.0) / unit).ceil() * unit) as u64
}

pub(super) fn requests(count: u64) -> String {
    format!("{count} request{}", if count == 1 { "" } else { "s" })
}

/// Someone else chooses a part of this text, and it ends up on terminals.
pub(crate) fn printable(text: &str) -> String {
    let mut chars = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let mut kept: String = chars.by_ref().take(MOST_QUOTED).collect();
    kept.extend(chars.next().map(|_| '…'));
    kept
}
