//! The `CORS` filter, as the `cors` setting that means the same.

use std::time::Duration;

use http::HeaderValue;

use crate::k8s::objects::gateway::spec;
use crate::model::{AllowedOrigin, Cors, OneOrMany, Period, Tokens};

const ANY: &str = "*";

pub(super) fn translate(written: &spec::Cors) -> Result<Cors, String> {
    let credentials = written.allow_credentials;
    let origins = written.allow_origins.iter().map(|text| origin(text, credentials));
    // A browser takes `*` for a name when credentials are sent, so whatever is asked for is echoed.
    let allowed = |names: &[Box<str>]| {
        let is_listed = names.iter().all(|name| **name != *ANY);
        is_listed.then(|| tokens(names.iter())).transpose()
    };
    let exposed = written.expose_headers.iter().filter(|name| !credentials || ***name != *ANY);
    Ok(Cors {
        origins: OneOrMany(origins.collect::<Result<_, _>>()?),
        methods: allowed(&written.allow_methods)?,
        headers: allowed(&written.allow_headers)?,
        expose: Some(tokens(exposed)?),
        credentials,
        max_age: written.max_age.map(|seconds| Period(Duration::from_secs(seconds.into()))),
        forwards_options: true,
    })
}

fn origin(text: &str, credentials: bool) -> Result<AllowedOrigin, String> {
    let text = text.to_ascii_lowercase();
    // Browsers leave a scheme's usual port out of `Origin`.
    let usual_port = if text.starts_with("https:") { ":443" } else { ":80" };
    let text = text.strip_suffix(usual_port).unwrap_or(&text);
    match text.split_once("://*") {
        None if text == ANY && credentials => Ok(AllowedOrigin::Reflected),
        Some((scheme, rest)) if rest.is_empty() || rest.starts_with(['.', ':']) => {
            let (scheme, rest) = (format!("{scheme}://"), rest.to_owned());
            Ok(AllowedOrigin::Wildcard { scheme, rest, spans_labels: true })
        }
        _ => text.parse(),
    }
}

fn tokens<'a>(names: impl Iterator<Item = &'a Box<str>>) -> Result<Tokens, String> {
    let list = Vec::from_iter(names.map(|name| &**name)).join(", ");
    HeaderValue::from_str(&list).map(Tokens).map_err(|_| format!("{list:?} is not a list of names"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_is_any_number_of_labels_and_never_a_scheme_or_a_port() {
        for (written, sent, is_allowed) in [
            ("https://*.shop.test", "https://a.b.shop.test", true),
            ("https://*.shop.test", "https://shop.test", false),
            ("https://*.shop.test", "https://ashop.test", false),
            ("https://*.shop.test", "https://a.shop.test.other.test", false),
            ("https://*.shop.test", "http://a.shop.test", false),
            ("https://*.shop.test", "https://a.shop.test:8443", false),
            ("https://*.shop.test:443", "https://a.shop.test", true),
            ("https://*", "https://any.test", true),
            ("https://*", "https://any.test:8443", false),
            ("http://*:8080", "http://any.test:8080", true),
            ("http://Shop.test:80", "http://shop.test", true),
            ("https://shop.test:80", "https://shop.test", false),
        ] {
            let filter =
                spec::Cors { allow_origins: [written.into()].into(), ..Default::default() };
            assert_eq!(translate(&filter).unwrap().allows(sent), is_allowed, "{written} {sent}");
        }
    }
}
