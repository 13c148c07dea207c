//! The first few of many things, and the search that narrows them.

use serde::Serialize;

/// No list in an answer is longer, whatever was asked for.
pub(super) const MOST: usize = 200;

#[derive(Serialize)]
pub(super) struct Listing<T> {
    /// With those that were left out.
    total: usize,
    items: Vec<T>,
}

impl<T> Listing<T> {
    /// Only the items that are kept are described.
    pub(super) fn new<S>(
        all: impl IntoIterator<Item = S>,
        limit: usize,
        describe: impl FnMut(S) -> T,
    ) -> Self {
        let mut all = all.into_iter().fuse();
        let items = Vec::from_iter(all.by_ref().take(limit.min(MOST)).map(describe));
        Self { total: items.len() + all.count(), items }
    }
}

/// Words that must all occur, in any case.
pub(super) struct Search(Vec<String>);

impl Search {
    pub(super) fn new(text: &str) -> Self {
        // Each word is looked for in each route. A pasted URL has a scheme, and a route has none.
        let words = text.split_whitespace().take(16);
        let words = words.map(|word| word.split_once("://").map_or(word, |(_, rest)| rest));
        Self(words.map(str::to_lowercase).collect())
    }

    pub(super) fn finds(&self, text: impl FnOnce() -> String) -> bool {
        self.0.is_empty() || {
            let text = text().to_lowercase();
            self.0.iter().all(|word| text.contains(word))
        }
    }

    pub(super) fn is_exactly(&self, name: &str) -> bool {
        matches!(&self.0[..], [word] if word.eq_ignore_ascii_case(name))
    }
}
