//! Whatever is typed, a parser answers with a value or a sentence.

use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

/// Mostly the characters that these forms give a meaning to.
const TYPED: &str =
    "([a-c0-9=,;:%*./\\[\\] \n+e-]|header:|set-cookie|none|ms|KiB|%2[eEfF]|(?s:.)){0,16}";

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn no_one_line_form_panics(text in TYPED) {
        fn read<T: serde::de::DeserializeOwned>(text: &str) -> bool {
            serde_json::from_value::<T>(text.into()).err().is_none_or(|error| !error.to_string().is_empty())
        }
        let parsers = [
            read::<Weights>, read::<Sticky>, read::<Host>, read::<RoutePath>, read::<path::target::Target>, read::<Address>,
            read::<Period>, read::<Size>, read::<Name>, read::<OneOrMany<Cidr>>, read::<host::HostHeader>,
        ];
        prop_assert!(parsers.iter().all(|read| read(&text)));
    }

    #[test]
    fn a_canonical_path_is_its_own_canonical_form(text in TYPED) {
        let path = format!("/{text}");
        let resolved = spelling::without_dot_segments(&path);
        prop_assert_eq!(&spelling::without_dot_segments(&resolved), &resolved);
        if let Some(canonical) = spelling::canonical(&resolved) {
            prop_assert!(!spelling::is_plain(&path) || canonical == path);
            prop_assert!(!canonical.split('/').any(|segment| segment == "." || segment == ".."));
            prop_assert_eq!(spelling::canonical(&canonical), Some(canonical));
        }
    }
}
