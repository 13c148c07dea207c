//! Recognises the files that a bundler has named by a hash of their content.
//!
//! A file that is missed is only kept from shared caches during a split, whereas a wrong guess
//! shares one variant's file. So a name that could be made of words or numbers does not count.

/// The last segment of a path without its extension, if that is one of a script, style, font, image
/// or video. Pages and data are left out, since an id in their name looks like a hash.
fn stem(path: &str) -> Option<&str> {
    let dot = path.bytes().rposition(|byte| byte == b'.' || byte == b'/')?;
    if path.as_bytes()[dot] == b'/' {
        return None;
    }
    let is_asset = matches!(
        &path[dot..],
        ".js"
            | ".mjs"
            | ".css"
            | ".map"
            | ".wasm"
            | ".woff"
            | ".woff2"
            | ".ttf"
            | ".otf"
            | ".eot"
            | ".png"
            | ".jpg"
            | ".jpeg"
            | ".gif"
            | ".svg"
            | ".webp"
            | ".avif"
            | ".ico"
            | ".mp4"
            | ".webm"
    );
    is_asset.then(|| path[..dot].rsplit('/').next())?
}

pub(in crate::proxy) fn is_asset(path: &str) -> bool {
    stem(path).is_some()
}

/// An asset, or any other file where bundlers put theirs. Elsewhere `.json` is more likely an API's.
pub(in crate::proxy) fn is_static(path: &str) -> bool {
    const DIRECTORIES: [&str; 7] =
        ["assets", "static", "_next", "_nuxt", "_app", "_astro", "page-data"];
    let (directories, name) = path.rsplit_once('/').unwrap_or_default();
    is_asset(path)
        || name.contains('.') && directories.split('/').any(|it| DIRECTORIES.contains(&it))
}

pub(in crate::proxy) fn is_named_by_content(path: &str) -> bool {
    let Some(stem) = stem(path) else { return false };
    // A hash ends one of the parts between dots, as in `main-HASH.chunk.js`.
    stem.split('.').any(|part| ends_in_hex(part) || short_hash(part).is_some_and(looks_random))
        || is_from_vite(path, stem)
}

/// As webpack, Parcel, Rails and Django write it. A UUID names a record, and not its content.
fn ends_in_hex(part: &str) -> bool {
    let is_hex = |word: &str| word.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let mut words = part.rsplit(['-', '_', '~']);
    let last = words.next().unwrap_or_default();
    let ends_a_uuid =
        last.len() == 12 && words.next().is_some_and(|it| it.len() == 4 && is_hex(it));
    last.len() >= 8
        && is_hex(last)
        && last.bytes().any(|byte| byte.is_ascii_digit())
        && last.bytes().any(|byte| byte.is_ascii_alphabetic())
        && !ends_a_uuid
}

/// The place of the eight characters that Rollup, Vite and esbuild write.
fn short_hash(part: &str) -> Option<&[u8]> {
    let (name, hash) = part.as_bytes().split_last_chunk::<8>()?;
    let is_base64 = hash.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte));
    (is_base64 && matches!(name, [] | [.., b'-']) && !has_a_word(hash)).then_some(&hash[..])
}

/// Four letters or more that can be spoken, as in `DataGrid` or `darkMode`.
fn has_a_word(hash: &[u8]) -> bool {
    let is_vowel = |letter: &u8| b"aeiouy".contains(&letter.to_ascii_lowercase());
    let mut words =
        hash.chunk_by(|one, next| one.is_ascii_alphabetic() && next.is_ascii_lowercase());
    words.any(|word| word.len() >= 4 && word.windows(3).all(|three| three.iter().any(is_vowel)))
}

/// Letters and digits take turns, or capitals stand where no word starts.
fn looks_random(hash: &[u8]) -> bool {
    let turns = hash.windows(2).filter(|pair| {
        pair.iter().any(u8::is_ascii_digit) && pair.iter().any(u8::is_ascii_alphabetic)
    });
    let starts_a_word = |at: usize| {
        hash.get(at + 1..at + 3).is_some_and(|it| it.iter().all(u8::is_ascii_lowercase))
    };
    let strays = (0..hash.len()).filter(|&at| hash[at].is_ascii_uppercase() && !starts_a_word(at));
    let has_digit = hash.iter().any(u8::is_ascii_digit);
    let has_lower_case = hash.iter().any(u8::is_ascii_lowercase);
    match (turns.count(), strays.count()) {
        (5.., _) => true,
        (3.., _) if hash.iter().any(u8::is_ascii_uppercase) => true,
        (turns, 2..) if has_digit => turns > 1 || has_lower_case,
        _ => false,
    }
}

/// Many short hashes could be words, as in `index-DiwrgTda.css`. Those count only under the names
/// that Vite and esbuild give by default.
fn is_from_vite(path: &str, stem: &str) -> bool {
    let is_default_name = path.contains("/assets/")
        && (path.ends_with(".js") || path.ends_with(".css"))
        || stem.len() == "chunk-".len() + 8 && stem.starts_with("chunk-");
    is_default_name
        && stem.len() > 8
        && short_hash(stem).is_some_and(|hash| hash[1..].iter().any(u8::is_ascii_uppercase))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_that_bundlers_give_are_recognised() {
        for path in [
            "/static/js/main.3f2a9c1b.js",
            "/static/js/787.28cb0dcd.chunk.js.map",
            "/static/admin/base.5af66c1b1797.css",
            "/assets/application-e3b0c44298fc1c149afbf4c8996fb924.css",
            "/9f86d081884c7d659a2f.woff2",
            "/index-BxK3p9aZ.js",
            "/img/logo-C_x9QzLm.svg",
            "/main-5RZ7QXYA.js",
            "/chunk-QWERTYUI.js",
            "/assets/index-DiwrgTda.css",
            "/assets/About-B-kq_Tza.js",
        ] {
            assert!(is_named_by_content(path), "{path}");
        }
    }

    #[test]
    fn words_versions_sizes_and_ids_are_not_hashes() {
        for path in [
            "/",
            "/app.js",
            "/jquery-3.7.1.min.js",
            "/assets/app-settings.js",
            "/assets/page-Checkout.js",
            "/assets/bootstrap5.js",
            "/assets/admin-DataGrid.js",
            "/assets/theme-darkMode.css",
            "/assets/vendor-jQueryUI.js",
            "/js/app-es2015v2.js",
            "/img/a-ec2s3api.png",
            "/app-MainView.js",
            "/app-jQueryUI.js",
            "/report-20240101.js",
            "/logo-1200x630.png",
            "/logo-ORIGINAL.png",
            "/IMG_2024.jpg",
            "/Roboto-SemiBold.woff2",
            "/charts/550e8400-e29b-41d4-a716-44665544000a.png",
            "/orders/5f3a9c2b1e.json",
            "/orders/5f3a9c2b1e",
            "/post-3f2a9c1b.html",
            "/3f2a9c1b.js/page",
        ] {
            assert!(!is_named_by_content(path), "{path}");
        }
    }
}
