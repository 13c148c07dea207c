//! Reads W3C trace context for the access log. The headers themselves pass through untouched.

use http::HeaderMap;

/// A valid `traceparent` (Trace Context, section 3.2).
pub(super) struct TraceParent<'a> {
    pub(super) trace_id: &'a str,
    /// The caller's span.
    pub(super) parent_id: &'a str,
}

impl<'a> TraceParent<'a> {
    pub(super) fn of(headers: &'a HeaderMap) -> Option<Self> {
        let mut values = headers.get_all("traceparent").iter();
        let only = values.next().filter(|_| values.next().is_none())?;
        Self::parse(only.to_str().ok()?.trim_ascii())
    }

    fn parse(text: &'a str) -> Option<Self> {
        let is_hex = |field: &str| field.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
        let mut fields = text.split('-');
        let [version, trace_id, parent_id, flags] = [2, 32, 16, 2]
            .map(|length| fields.next().filter(|field| field.len() == length && is_hex(field)));
        // A later version may add fields, and its first four keep their meaning.
        let is_whole = flags.is_some()
            && match version? {
                "00" => fields.next().is_none(),
                later => later != "ff",
            };
        let [trace_id, parent_id] = [trace_id, parent_id]
            .map(|id| id.filter(|id| is_whole && id.bytes().any(|digit| digit != b'0')));
        Some(Self { trace_id: trace_id?, parent_id: parent_id? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRACE: &str = "5e1f0c9a7b3d4e26a8c1f07d92b4e653";
    const SPAN: &str = "1c7a9e04d2b6f385";

    #[test]
    fn only_a_valid_header_gives_ids() {
        let ids = |text: String| {
            TraceParent::parse(&text).map(|it| format!("{} {}", it.trace_id, it.parent_id))
        };
        for valid in [format!("00-{TRACE}-{SPAN}-01"), format!("7c-{TRACE}-{SPAN}-00-more")] {
            assert_eq!(ids(valid), Some(format!("{TRACE} {SPAN}")));
        }
        for invalid in [
            String::new(),
            format!("00-{TRACE}-{SPAN}"),
            format!("00-{TRACE}-{SPAN}-01-more"),
            format!("7c-{TRACE}-{SPAN}-01more"),
            format!("ff-{TRACE}-{SPAN}-01"),
            format!("00-{}-{SPAN}-01", TRACE.to_uppercase()),
            format!("00-{TRACE}0-{SPAN}-01"),
            format!("00-{:032}-{SPAN}-01", 0),
            format!("00-{TRACE}-{:016}-01", 0),
        ] {
            assert_eq!(ids(invalid.clone()), None, "{invalid}");
        }
    }
}
