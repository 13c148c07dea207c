//! nginx's variables, as the pieces of a template.

/// `$host$request_uri` becomes `${host}${target}`.
pub(super) fn to_template(text: &str) -> Result<String, String> {
    let text = text.replace("$uri$is_args$args", "$request_uri");
    let mut pieces = text.split('$');
    let mut template = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let braced = piece.strip_prefix('{').and_then(|inner| inner.split_once('}'));
        let end = piece.find(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let (name, rest) = braced.unwrap_or_else(|| piece.split_at(end.unwrap_or(piece.len())));
        template.extend(["${", &variable(name)?, "}", rest]);
    }
    Ok(template)
}

pub(super) const NAMED: [(&str, &str); 15] = [
    ("scheme", "scheme"),
    ("pass_access_scheme", "scheme"),
    ("host", "host"),
    ("server_name", "host"),
    ("http_host", "authority"),
    ("best_http_host", "authority"),
    ("request_uri", "target"),
    ("escaped_request_uri", "escaped_target"),
    ("uri", "path"),
    ("args", "query"),
    ("query_string", "query"),
    ("request_method", "method"),
    ("remote_addr", "ip"),
    ("binary_remote_addr", "ip"),
    ("the_real_ip", "ip"),
];

fn variable(name: &str) -> Result<String, String> {
    if let Some((_, piece)) = NAMED.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)) {
        return Ok((*piece).to_owned());
    }
    match name.split_once('_') {
        Some(("http", header)) => Ok(format!("header:{}", header.replace('_', "-"))),
        Some(("cookie", cookie)) => Ok(format!("cookie:{cookie}")),
        Some(("arg", parameter)) => Ok(format!("query:{parameter}")),
        _ => Err(format!("the variable `${}` is not supported", name.escape_debug())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_become_pieces() {
        for (text, template) in [
            ("$scheme://$host$request_uri", "${scheme}://${host}${target}"),
            ("${uri}-$http_x_user.$cookie_Id", "${path}-${header:x-user}.${cookie:Id}"),
        ] {
            assert_eq!(to_template(text).unwrap(), template);
        }
        for text in ["$request_id", "$", "${host", "/$1"] {
            assert!(to_template(text).is_err(), "{text}");
        }
    }
}
