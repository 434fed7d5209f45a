//! The pass before minijinja's parser. It reports what is unbalanced, at the place where it opens;
//! refuses what would nest too deeply; and patches what Jinja2 takes but minijinja does not. A patch
//! never changes the text's length.

use rustc_hash::FxHashMap;

use super::scan::{Tag, TagKind, Tags, Token, tokens};
use super::{Origin, literal, too_nested, unclosed_block};
use crate::base::{Diagnostic, TextRange, Value as Data};
use crate::template::limits::{MAX_CHAIN, MAX_NESTING};

pub(super) struct Prepared {
    pub(super) text: String,
    /// Each `{{ … }}`, `print` and `do` in order, all of which minijinja sees as the first, and
    /// whether its value is printed.
    pub(super) expressions: Vec<(TextRange, bool)>,
    /// The lists and dicts with nothing to compute, by offset. minijinja sees them empty.
    pub(super) literals: FxHashMap<usize, Data>,
}

pub(super) fn prepare(text: &str, origin: Origin) -> Result<Prepared, Diagnostic> {
    let mut pass = Pass {
        text,
        origin,
        patched: text.as_bytes().to_vec(),
        expressions: Vec::new(),
        literals: FxHashMap::default(),
        blocks: Vec::new(),
    };
    for tag in Tags::new(text) {
        pass.tag(tag)?;
    }
    if let Some(block) = pass.blocks.last() {
        return Err(pass.unclosed(block.opening));
    }
    let text = String::from_utf8(pass.patched).expect("patches replace whole characters");
    Ok(Prepared { text, expressions: pass.expressions, literals: pass.literals })
}

const BLOCKS: [&str; 9] =
    ["if", "for", "set", "call", "filter", "with", "macro", "block", "autoescape"];
const STATEMENTS: [&str; 10] =
    ["elif", "else", "do", "print", "break", "continue", "import", "from", "include", "extends"];
const OPERATOR_WORDS: [&str; 7] = ["and", "or", "not", "in", "is", "if", "else"];

struct Pass<'s> {
    text: &'s str,
    origin: Origin,
    patched: Vec<u8>,
    expressions: Vec<(TextRange, bool)>,
    literals: FxHashMap<usize, Data>,
    blocks: Vec<OpenBlock>,
}

struct OpenBlock {
    opening: Tag,
    /// The `elif`s so far, of this block and of those around it.
    branches: usize,
    is_in_else: bool,
}

struct OpenBracket {
    at: usize,
    /// Bounds on the height of the tree: of the expression around the bracket, and of the tallest
    /// item inside it.
    outer: usize,
    tallest: usize,
}

/// What a walk over a tag's tokens saw outside all brackets.
#[derive(Default)]
struct TopLevel {
    assigns: bool,
    last_comma: Option<usize>,
    first_in: Option<TextRange>,
    has_if: bool,
}

impl Pass<'_> {
    fn tag(&mut self, tag: Tag) -> Result<(), Diagnostic> {
        if !tag.closed {
            return Err(self.explain_open_tag(tag));
        }
        match tag.kind {
            TagKind::Comment | TagKind::Raw => Ok(()),
            TagKind::Expression => {
                if self.walk(tag)?.last_comma.is_some() {
                    self.parenthesize(tag.inner);
                }
                self.expressions.push((tag.range, true));
                Ok(())
            }
            TagKind::Statement => self.statement(tag),
        }
    }

    fn statement(&mut self, tag: Tag) -> Result<(), Diagnostic> {
        let top = self.walk(tag)?;
        self.fill(TextRange::new(tag.inner.start(), tag.keyword.start()), b' ');
        let keyword = &self.text[tag.keyword];
        let inner = self.text[tag.inner].trim_end();
        if inner.ends_with(':') {
            self.patched[tag.inner.start() + inner.len() - 1] = b' ';
        }
        if let ("for", Some(word), Some(comma)) = (keyword, top.first_in, top.last_comma)
            && comma > word.start()
            && !top.has_if
        {
            self.parenthesize(TextRange::new(word.end(), tag.inner.end()));
        }
        match keyword {
            "do" | "print" => {
                self.fill(tag.keyword, b' ');
                self.patched[tag.range.start() + 1] = b'{';
                self.patched[tag.range.end() - 2] = b'}';
                if top.last_comma.is_some() {
                    self.parenthesize(tag.inner);
                }
                self.expressions.push((tag.range, keyword == "print"));
            }
            "set" if top.assigns => {}
            "elif" | "else" => self.branch(tag)?,
            _ if BLOCKS.contains(&keyword) => {
                if self.blocks.len() == MAX_NESTING {
                    return Err(too_nested(self.origin.span(tag.range)));
                }
                let branches = self.blocks.last().map_or(0, |block| block.branches);
                self.blocks.push(OpenBlock { opening: tag, branches, is_in_else: false });
            }
            "break" | "continue" if !self.is_in_loop() => {
                let error =
                    self.origin.error(tag.keyword, format!("`{keyword}` is outside a loop"));
                return Err(error.help("move it into the body of a `for`"));
            }
            _ if STATEMENTS.contains(&keyword) => {}
            _ => self.end(tag)?,
        }
        Ok(())
    }

    fn is_in_loop(&self) -> bool {
        let blocks =
            self.blocks.iter().rev().map(|it| (&self.text[it.opening.keyword], it.is_in_else));
        blocks
            .take_while(|(keyword, _)| !matches!(*keyword, "call" | "macro"))
            .any(|it| it == ("for", false))
    }

    fn branch(&mut self, tag: Tag) -> Result<(), Diagnostic> {
        let (text, keyword) = (self.text, &self.text[tag.keyword]);
        let takes = |block: &OpenBlock| {
            matches!((&text[block.opening.keyword], keyword), ("if", _) | ("for", "else"))
        };
        let is_awaited = self.blocks.iter().any(takes);
        match self.blocks.last_mut() {
            Some(block) if takes(block) => {
                block.branches += 1;
                block.is_in_else = keyword == "else";
            }
            Some(&mut OpenBlock { opening, .. }) if is_awaited => {
                return Err(self.unclosed(opening));
            }
            _ => {
                let error = self.origin.error(tag.range, format!("this `{keyword}` has no `if`"));
                return Err(error.help("open one with `{% if … %}`, or remove this tag"));
            }
        }
        if self.blocks.last().is_some_and(|block| block.branches > MAX_CHAIN) {
            return Err(too_nested(self.origin.span(tag.range)));
        }
        Ok(())
    }

    fn end(&mut self, tag: Tag) -> Result<(), Diagnostic> {
        let keyword = &self.text[tag.keyword];
        let Some(ended) = keyword.strip_prefix("end").filter(|it| BLOCKS.contains(it)) else {
            return Err(self.unknown_statement(tag));
        };
        match self.blocks.iter().rposition(|block| &self.text[block.opening.keyword] == ended) {
            Some(index) if index + 1 == self.blocks.len() => _ = self.blocks.pop(),
            Some(_) => return Err(self.unclosed(self.blocks[self.blocks.len() - 1].opening)),
            None => {
                let help = match self.blocks.last().map(|it| &self.text[it.opening.keyword]) {
                    None | Some("macro") => "remove this tag".to_owned(),
                    Some(open) => format!("the open block ends with `{{% end{open} %}}`"),
                };
                let message = format!("this `{keyword}` has no `{ended}` to close");
                return Err(self.origin.error(tag.range, message).help(help));
            }
        }
        Ok(())
    }

    /// Checks brackets and depth, and patches single tokens.
    fn walk(&mut self, tag: Tag) -> Result<TopLevel, Diagnostic> {
        let (text, keyword) = (self.text, &self.text[tag.keyword]);
        let mut top = TopLevel::default();
        let mut brackets: Vec<OpenBracket> = Vec::new();
        let (mut height, mut after_value, mut in_annotation) = (0, false, false);
        let mut rest = tokens(text, TextRange::new(tag.keyword.end(), tag.inner.end()));
        while let Some((token, range)) = rest.next() {
            let (at, depth) = (range.start(), brackets.len());
            let mut is_value = false;
            match token {
                Token::Space => {
                    self.fill(range, b' ');
                    continue;
                }
                Token::OpenString => return Err(self.open_string(range)),
                Token::String => {
                    self.hide_escapes(range);
                    is_value = true;
                }
                Token::Word
                    if OPERATOR_WORDS.contains(&&text[range]) && !text[..at].ends_with('.') =>
                {
                    height += 1;
                    if depth == 0 && &text[range] == "in" {
                        top.first_in.get_or_insert(range);
                    }
                    top.has_if |= depth == 0 && &text[range] == "if";
                }
                Token::Word => {
                    let word = &text[range];
                    if word == "self" || (word == "loop" && keyword == "macro") || !word.is_ascii()
                    {
                        self.fill(range, b'_');
                    }
                    is_value = true;
                }
                Token::Punctuation(b'(' | b'[' | b'{') => {
                    if text[at..].starts_with("{{") {
                        let error = self.origin.error(at..at + 2, "`{{` inside a tag");
                        return Err(error.help("this is Jinja already: drop the inner braces"));
                    }
                    brackets.push(OpenBracket { at, outer: height + 1, tallest: 0 });
                    height = 0;
                    if !after_value
                        && let Some((data, end)) =
                            literal::jinja(&text[..tag.inner.end()], at, self.origin)
                    {
                        self.literals.insert(at, data);
                        self.fill(TextRange::new(at + 1, end - 1), b' ');
                        rest = tokens(text, TextRange::new(end - 1, tag.inner.end()));
                    }
                }
                Token::Punctuation(closer @ (b')' | b']' | b'}')) => {
                    let Some(open) = brackets.pop() else {
                        let message = format!("this `{}` closes nothing", closer as char);
                        return Err(self.origin.error(range, message).help("remove it"));
                    };
                    if closer != closer_of(text.as_bytes()[open.at]) {
                        return Err(self.open_bracket(open.at));
                    }
                    height = open.outer + open.tallest.max(height);
                    in_annotation &= depth > 1;
                    is_value = true;
                }
                Token::Punctuation(b',') => {
                    match brackets.last_mut() {
                        Some(open) => open.tallest = open.tallest.max(height),
                        None => top.last_comma = Some(at),
                    }
                    height = 0;
                    in_annotation &= depth > 1;
                }
                Token::Punctuation(b'=') => {
                    top.assigns |= depth == 0;
                    in_annotation = false;
                }
                Token::Punctuation(b':') => in_annotation |= keyword == "macro" && depth == 1,
                Token::Punctuation(b'+') if !after_value => self.fill(range, b' '),
                Token::Punctuation(_) => height += 1,
            }
            if in_annotation {
                self.fill(range, b' ');
            }
            let around = || brackets.iter().map(|open| open.outer).sum::<usize>();
            if brackets.len() > MAX_NESTING || (height > 0 && height + around() > MAX_CHAIN) {
                return Err(too_nested(self.origin.span(range)));
            }
            after_value = is_value;
        }
        brackets.last().map_or(Ok(top), |open| Err(self.open_bracket(open.at)))
    }

    /// minijinja refuses some escapes that Python keeps.
    fn hide_escapes(&mut self, string: TextRange) {
        let mut bytes = self.patched[string.start()..string.end()].iter_mut();
        while let Some(backslash) = bytes.find(|byte| **byte == b'\\') {
            *backslash = b'_';
            if let Some(escaped @ (b'\\' | b'\'' | b'"')) = bytes.next() {
                *escaped = b'_';
            }
        }
    }

    /// Puts a bare tuple in parentheses, if there are spaces to turn into them.
    fn parenthesize(&mut self, tuple: TextRange) {
        if let [first @ b' ', .., last @ b' '] = &mut self.patched[tuple.start()..tuple.end()] {
            (*first, *last) = (b'(', b')');
        }
    }

    fn fill(&mut self, range: TextRange, byte: u8) {
        self.patched[range.start()..range.end()].fill(byte);
    }

    fn explain_open_tag(&self, tag: Tag) -> Diagnostic {
        let (opener, closer) = match tag.kind {
            TagKind::Raw => return self.unclosed(tag),
            TagKind::Expression => ("{{", "}}"),
            TagKind::Statement => ("{%", "%}"),
            TagKind::Comment => ("{#", "#}"),
        };
        let swallows_closer = |&(token, range): &(Token, TextRange)| {
            let before_closer = self.text[range].split_once(closer).map(|(before, _)| before);
            token == Token::String && before_closer.is_some_and(|it| !it.contains(opener))
        };
        if tag.kind != TagKind::Comment
            && let Some((_, string)) = tokens(self.text, tag.inner).find(swallows_closer)
        {
            return self.open_string(string);
        }
        let mut braces = Vec::new();
        for (token, range) in tokens(self.text, tag.inner).filter(|_| opener == "{{") {
            match token {
                Token::Punctuation(b'{') => braces.push(range.start()),
                Token::Punctuation(b'}') => match braces.pop() {
                    // The brace took half of the tag's end.
                    Some(at) if braces.is_empty() && self.is_lone_brace_before(at, range) => {
                        return self.open_bracket(at);
                    }
                    Some(_) => {}
                    None => break,
                },
                _ => {}
            }
        }
        let opening = TextRange::at(tag.range.start(), 2);
        let error = self.origin.error(opening, format!("this `{opener}` is never closed"));
        error.help(format!("close it with `{closer}`"))
    }

    fn is_lone_brace_before(&self, open: usize, close: TextRange) -> bool {
        !self.text[open..].starts_with("{{") && self.text[close.start()..].starts_with("}}")
    }

    fn unknown_statement(&self, tag: Tag) -> Diagnostic {
        let keyword = &self.text[tag.keyword];
        if keyword.is_empty() {
            let error = self.origin.error(tag.range, "this tag has no statement");
            return error.help("start it with a word such as `if`, `for` or `set`");
        }
        let ends = BLOCKS.map(|block| format!("end{block}"));
        let known = BLOCKS.into_iter().chain(STATEMENTS).chain(ends.iter().map(String::as_str));
        let error = self.origin.error(tag.keyword, format!("`{keyword}` is no statement here"));
        error.suggest(keyword, known, "to print a value use `{{ … }}`; to drop it, `{% do … %}`")
    }

    fn unclosed(&self, opening: Tag) -> Diagnostic {
        unclosed_block(&self.text[opening.keyword], self.origin.span(opening.range))
    }

    fn open_bracket(&self, at: usize) -> Diagnostic {
        let opener = self.text.as_bytes()[at];
        let error =
            self.origin.error(at..at + 1, format!("this `{}` is never closed", opener as char));
        error.help(format!("close it with `{}`", closer_of(opener) as char))
    }

    fn open_string(&self, string: TextRange) -> Diagnostic {
        let quote = TextRange::at(string.start(), 1);
        let error = self.origin.error(quote, "this string is never closed");
        error.help(format!("close it with `{}`", &self.text[quote]))
    }
}

fn closer_of(opener: u8) -> u8 {
    match opener {
        b'(' => b')',
        b'[' => b']',
        _ => b'}',
    }
}
