//! The ConfigMap's keys for gzip and Brotli, which become one `compress` for the whole class.

use super::keys::Keys;
use crate::model::{Compression, Encoding, OneOrMany, Size};

/// What ingress-nginx compresses unless it is given types.
const USUAL_TYPES: &str = "application/atom+xml application/javascript application/json \
    application/rss+xml application/vnd.ms-fontobject application/x-font-ttf \
    application/x-javascript application/x-web-app-manifest+json application/xhtml+xml \
    application/xml font/opentype image/svg+xml image/x-icon text/css text/javascript text/plain \
    text/x-component";

/// Where both are on, a type or a length that either would compress is compressed.
pub(super) fn read(keys: &mut Keys) -> Option<Compression> {
    // nginx compresses HTML whatever the types say.
    let types = |text: &str| {
        let listed = text.split([' ', ',', '\t', '\r', '\n']).filter(|it| !it.is_empty());
        listed.chain(["text/html"]).map(str::parse).collect::<Result<Vec<_>, String>>()
    };
    let none = (OneOrMany::default(), OneOrMany::default());
    let mut all = Compression { encodings: none.0, types: none.1, min_size: Size(u64::MAX) };
    for (encoding, switch, prefix, least) in [
        (Encoding::Brotli, "enable-brotli", "brotli", 20),
        (Encoding::Gzip, "use-gzip", "gzip", 256),
    ] {
        let listed = keys.plain(&format!("{prefix}-types"), types);
        let least =
            keys.plain(&format!("{prefix}-min-length"), str::parse).map_or(least, |Size(it)| it);
        if keys.is_on(switch) {
            all.encodings.0.push(encoding);
            all.types.0.extend(listed.or_else(|| types(USUAL_TYPES).ok()).unwrap_or_default());
            all.min_size.0 = all.min_size.0.min(least);
        }
    }
    (!all.encodings.0.is_empty()).then_some(all)
}
