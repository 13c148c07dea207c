//! Whatever is typed, a parser answers with a value or a sentence.

use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

/// Mostly the characters that these forms give a meaning to.
const TYPED: &str =
    "([a-c0-9=,;:%*./\\[\\] \n+e-]|header:|set-cookie|none|ms|KiB|%2[eEfF]|(?s:.)){0,16}";

/// Valid pieces of a path, in several spellings.
const SPELLED: &str = "([a-cA/+@=;:|é]|%2[bBfF05]|%40|%61|%[cC]3%[aA]9){0,12}";

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn no_one_line_form_panics(text in TYPED) {
        fn read<T: serde::de::DeserializeOwned>(text: &str) -> bool {
            serde_json::from_value::<T>(text.into()).err().is_none_or(|error| !error.to_string().is_empty())
        }
        let parsers = [
            read::<Weights>, read::<Sticky>, read::<Host>, read::<RoutePath>, read::<path::target::Target>, read::<ListedEndpoint>,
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

    #[test]
    fn captures_put_together_again_are_the_path_as_it_was_sent(text in SPELLED) {
        let path = format!("/a{text}");
        let edit = PathEdit::Whole("/$1$2$3".parse().unwrap());
        for expression in ["/(a)(.*)()", "/([^/]*)(/?)(.*)", "/(a[^+@]*)(.?)(.*)"] {
            prop_assert_eq!(&edit.apply(&path, &PathMatch::regex(expression).unwrap()), &path);
        }
    }

    #[test]
    fn unsettled_readings_differ_only_in_spelling(text in SPELLED) {
        let path = format!("/{text}");
        let canonical = spelling::canonical(&path).unwrap();
        let punctuated = spelling::with_canonical_punctuation(&path);
        for reading in spelling::unsettled_readings(&path).into_iter().chain(punctuated) {
            prop_assert_eq!(&spelling::canonical(&reading).unwrap(), &canonical);
        }
    }

    #[test]
    fn escaping_a_path_twice_does_not_hide_it(path in "(/[a-zA-Z0-9@+]{1,4}){1,3}") {
        let twice = String::from_iter(path.bytes().skip(1).map(|byte| format!("%25{byte:02x}")));
        let readings = spelling::twice_decoded_readings(&format!("/{twice}"));
        prop_assert!(readings.contains(&path), "{:?}", readings);
    }
}
