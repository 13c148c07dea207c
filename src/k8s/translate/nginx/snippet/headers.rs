//! The directives that change headers.

use std::sync::Arc;

use http::HeaderName;
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HOST, SERVER, UPGRADE};

use super::text::{Owner, pattern};
use crate::model::Editable;
use crate::model::snippet::{Block, Edit, Part, Search, Text};

/// Adds a directive to the block. False if it is none of these.
pub(super) fn add(block: &mut Block, words: &[&str], owner: &Owner) -> Result<bool, String> {
    let Block { input_edits, request_edits, answer_edits, .. } = block;
    let part = |name| match name {
        "proxy_redirect" => Some(Part::Redirect),
        "proxy_cookie_domain" => Some(Part::CookieDomain),
        "proxy_cookie_path" => Some(Part::CookiePath),
        _ => None,
    };
    match *words {
        ["more_set_headers", ref lines @ ..] => set_lines(answer_edits, lines, owner)?,
        ["more_set_input_headers", ref lines @ ..] => set_lines(input_edits, lines, owner)?,
        ["more_clear_headers", ref names @ ..] => clear(answer_edits, names)?,
        ["more_clear_input_headers", ref names @ ..] => clear(input_edits, names)?,
        ["proxy_set_header", name, value] => {
            request_edits.extend(set_on_request(name, value, owner)?)
        }
        ["proxy_hide_header", name] => answer_edits.extend(editable(name)?.map(Edit::Hide)),
        ["add_header", name, value] | ["add_header", name, value, "always"] => {
            let (value, is_always) = (owner.text(value)?, words.len() == 4);
            answer_edits.extend(editable(name)?.map(|name| match name {
                // An answer of the proxy's own has one already, and two would be ambiguous.
                CONTENT_TYPE => Edit::Set(name, value),
                _ => Edit::Add { name, value, is_always },
            }));
        }
        // No version is ever shown.
        ["server_tokens", "off"] => answer_edits.push(Edit::Hide(SERVER)),
        [name, "off"] if part(name).is_some() => {}
        [name, old, new] => match part(name) {
            Some(part) => answer_edits.push(replacement(part, (old, new), owner)?),
            None => return Ok(false),
        },
        _ => return Ok(false),
    }
    Ok(true)
}

pub(crate) fn set_on_request(
    name: &str,
    value: &str,
    owner: &Owner,
) -> Result<Option<Edit>, String> {
    // The request's own host is what a backend gets anyway.
    if name.eq_ignore_ascii_case(HOST.as_str()) {
        return match value {
            "$host" | "$http_host" | "$best_http_host" => Ok(None),
            _ => Err("`Host` cannot be set here: use `upstream-vhost`".to_owned()),
        };
    }
    set(name, value, owner)
}

pub(crate) fn set(name: &str, value: &str, owner: &Owner) -> Result<Option<Edit>, String> {
    editable(name)?.map(|name| Ok(Edit::Set(name, owner.text(value)?))).transpose()
}

pub(super) fn replacement(
    part: Part,
    (old, new): (&str, &str),
    owner: &Owner,
) -> Result<Edit, String> {
    let search = match old.strip_prefix('~') {
        Some(text) => {
            let ignores_case = text.starts_with('*') || part == Part::CookieDomain;
            Search::Pattern(Arc::new(pattern(text.trim_start_matches('*'), ignores_case)?))
        }
        None => Search::Text(owner.text(old)?),
    };
    Ok(Edit::Replace(part, search, owner.text(new)?))
}

/// `None` for the headers that snippets often set, and that the proxy gets right by itself.
pub(crate) fn editable(name: &str) -> Result<Option<HeaderName>, String> {
    let is_the_proxys = |own: &HeaderName| name.eq_ignore_ascii_case(own.as_str());
    if [CONNECTION, UPGRADE, CONTENT_LENGTH].iter().any(is_the_proxys) {
        return Ok(None);
    }
    name.parse().map(|Editable(name)| Some(name))
}

fn without_options<'a>(words: &'a [&'a str]) -> Result<&'a [&'a str], String> {
    match words.iter().find(|word| word.starts_with('-')) {
        Some(option) => Err(format!("the option `{}` is not supported", option.escape_debug())),
        None => Ok(words),
    }
}

/// Each line is `Name: value`. Without a value it removes the header.
fn set_lines(edits: &mut Vec<Edit>, lines: &[&str], owner: &Owner) -> Result<(), String> {
    for line in without_options(lines)? {
        match line.split_once(':').map(|(name, value)| (name.trim(), value.trim())) {
            Some((name, value)) if !value.is_empty() => edits.extend(set(name, value, owner)?),
            _ => clear(edits, &[line])?,
        }
    }
    Ok(())
}

fn clear(edits: &mut Vec<Edit>, names: &[&str]) -> Result<(), String> {
    for name in without_options(names)? {
        let name = name.split(':').next().unwrap_or(name).trim();
        match name.strip_suffix('*') {
            Some(start) => edits.push(Edit::ClearAll(start.to_ascii_lowercase().into())),
            None => edits.extend(editable(name)?.map(|name| Edit::Set(name, Text::default()))),
        }
    }
    Ok(())
}
