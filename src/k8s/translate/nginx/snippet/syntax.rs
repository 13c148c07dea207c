//! nginx's configuration as directives, each with its words and perhaps a block.

use std::iter::Peekable;
use std::str::Chars;

/// A `location` with an `if` in it.
const DEEPEST: usize = 2;

#[derive(Debug, PartialEq)]
pub(super) struct Directive {
    pub(super) line: usize,
    /// Its name, and then its arguments.
    pub(super) words: Vec<String>,
    pub(super) block: Option<Vec<Directive>>,
}

/// The error names the line.
pub(super) fn parse(text: &str) -> Result<Vec<Directive>, String> {
    let mut parser = Parser { rest: text.chars().peekable(), line: 1 };
    parser.block(0).map_err(|why| format!("line {}: {why}", parser.line))
}

/// The names of the outermost directives, of a text whose blocks may be in any language.
pub(super) fn outermost(text: &str) -> Vec<String> {
    let mut parser = Parser { rest: text.chars().peekable(), line: 1 };
    let (mut names, mut depth, mut is_name) = (Vec::new(), 0_usize, true);
    while let Ok(Some(token)) = parser.token() {
        let was_name = std::mem::replace(&mut is_name, !matches!(token, Token::Word(_)));
        match token {
            Token::Word(word) => names.extend((was_name && depth == 0).then_some(word)),
            Token::Open => depth += 1,
            Token::Close => depth = depth.saturating_sub(1),
            Token::End => {}
        }
    }
    names
}

enum Token {
    Word(String),
    End,
    Open,
    Close,
}

struct Parser<'a> {
    rest: Peekable<Chars<'a>>,
    line: usize,
}

impl Parser<'_> {
    fn block(&mut self, depth: usize) -> Result<Vec<Directive>, &'static str> {
        let (mut directives, mut words, mut line) = (Vec::new(), Vec::new(), 0);
        loop {
            let block = match (self.token()?, words.is_empty()) {
                (Some(Token::Word(word)), is_first) => {
                    line = if is_first { self.line } else { line };
                    words.push(word);
                    continue;
                }
                (None, true) if depth == 0 => return Ok(directives),
                (Some(Token::Close), true) if depth > 0 => return Ok(directives),
                (None, true) => return Err("a `}` is missing"),
                (None | Some(Token::Close), false) => return Err("a `;` is missing"),
                (Some(_), true) => return Err("this `;`, `{` or `}` belongs to no directive"),
                (Some(Token::End), false) => None,
                (Some(Token::Open), false) if words[0].ends_with("_by_lua_block") => {
                    return Err("Lua is not run");
                }
                (Some(Token::Open), false) if depth == DEEPEST => {
                    return Err("it is nested too deeply");
                }
                (Some(Token::Open), false) => Some(self.block(depth + 1)?),
            };
            directives.push(Directive { line, words: std::mem::take(&mut words), block });
        }
    }

    fn next(&mut self) -> Option<char> {
        self.rest.next().inspect(|&letter| self.line += usize::from(letter == '\n'))
    }

    fn token(&mut self) -> Result<Option<Token>, &'static str> {
        loop {
            return Ok(Some(match self.next() {
                None => return Ok(None),
                Some(letter) if letter.is_whitespace() => continue,
                Some('#') => {
                    while self.next().is_some_and(|letter| letter != '\n') {}
                    continue;
                }
                Some(';') => Token::End,
                Some('{') => Token::Open,
                Some('}') => Token::Close,
                Some(quote @ ('"' | '\'')) => Token::Word(self.quoted(quote)?),
                Some(first) => Token::Word(self.bare(first)),
            }));
        }
    }

    fn quoted(&mut self, quote: char) -> Result<String, &'static str> {
        let mut word = String::new();
        loop {
            match self.next().ok_or("a quote is not closed")? {
                letter if letter == quote => return Ok(word),
                letter => self.push(&mut word, letter),
            }
        }
    }

    /// As in nginx, `}` and `#` do not end a word, and neither does the `{` of `${name}`.
    fn bare(&mut self, first: char) -> String {
        let mut word = String::new();
        self.push(&mut word, first);
        while let Some(letter) = self
            .rest
            .next_if(|&it| !it.is_whitespace() && it != ';' && (it != '{' || word.ends_with('$')))
        {
            self.push(&mut word, letter);
        }
        word
    }

    /// A backslash stays, for regular expressions, unless it is one of nginx's six escapes.
    fn push(&mut self, word: &mut String, letter: char) {
        match (letter == '\\').then(|| self.next()).flatten() {
            Some(escaped @ ('"' | '\'' | '\\')) => word.push(escaped),
            Some('t') => word.push('\t'),
            Some('r') => word.push('\r'),
            Some('n') => word.push('\n'),
            other => word.extend([letter].into_iter().chain(other)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn words_end_where_they_do_in_nginx() {
        let text = "# note\r\nadd_header 'a b' \"c\\\"d;\" ${host}#e\\.f;\r\nif ($a = \"\") {}";
        let parsed = parse(text).unwrap();
        assert_eq!(parsed[0].words, ["add_header", "a b", "c\"d;", "${host}#e\\.f"]);
        assert_eq!(parsed[1].words, ["if", "($a", "=", "", ")"]);
        assert_eq!((parsed[1].line, parsed[1].block.as_deref()), (3, Some(&[][..])));
    }

    #[test]
    fn what_nginx_would_refuse_is_located() {
        for text in ["a;\nb", "a;\n}", "a {\n", "a;\n'b", "a;\n;", "a {\nb { c { } } }"] {
            assert!(parse(text).unwrap_err().starts_with("line 2: "), "{text}");
        }
    }

    #[test]
    fn only_the_outermost_names_are_listed() {
        let text =
            "map $a $b { deny 1; } server { location / { if ($a) { deny all; } } } deny all;";
        assert_eq!(outermost(text), ["map", "server", "deny"]);
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn no_text_panics(text in "([{};#'\"\\\\$ \n()é]|if|location|return|rewrite|add_header|~|301|a){0,24}") {
            let owner = super::super::Owner::default();
            let _ = (super::super::server(&text, &owner), super::super::location(&text, &owner));
            outermost(&text);
        }
    }
}
