//! Splits C into tokens, and runs the preprocessor.

use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a str,
    pub line: u32,
    starts_line: bool,
    follows_space: bool,
}

/// A line and what is wrong there.
pub struct Fault {
    pub line: u32,
    pub cause: String,
}

/// An `#if` whose `#endif` has not come yet.
struct Conditional {
    is_taken: bool,
    /// Whether this branch is taken, or an earlier one was.
    is_decided: bool,
}

impl Conditional {
    fn new(is_taken: bool) -> Self {
        Self { is_taken, is_decided: is_taken }
    }
}

/// Those of several characters, longest first.
const OPERATORS: [&str; 22] = [
    "<<=", ">>=", "...", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=", "-=", "*=", "/=",
    "%=", "&=", "|=", "^=",
];

pub fn is_word(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
}

#[derive(Default)]
struct Macro<'a> {
    parameters: Option<Vec<&'a str>>,
    body: Vec<Token<'a>>,
}

type Macros<'a> = FxHashMap<&'a str, Macro<'a>>;

pub fn preprocess<'a>(source: &'a str, defined: &[&'a str]) -> Result<Vec<Token<'a>>, Fault> {
    let mut macros: Macros =
        defined.iter().chain(&["KALLITYPE_FRONT_END"]).map(|name| (*name, Macro::default())).collect();
    let tokens = split(source);
    let mut output = Vec::new();
    let mut open: Vec<Conditional> = Vec::new();
    let is_directive = |token: &Token| token.starts_line && token.text == "#";
    let mut rest = &tokens[..];
    while let [first, after @ ..] = rest {
        let ends = |token: &Token| if is_directive(first) { token.starts_line } else { is_directive(token) };
        let run = &rest[..1 + after.iter().position(ends).unwrap_or(after.len())];
        rest = &rest[run.len()..];
        let is_active = open.iter().all(|conditional| conditional.is_taken);
        if !is_directive(first) {
            if is_active {
                expand(run, &macros, &mut Vec::new(), &mut output)?;
            }
            continue;
        }
        let words: Vec<_> = run.iter().map(|token| token.text).collect();
        let test = |mut words: &[&str]| condition(&mut words, &macros, 0).filter(|_| words.is_empty());
        let fault = || Fault { line: first.line, cause: "a directive that is not understood".to_owned() };
        match words[1..] {
            ["ifdef" | "ifndef" | "if", ..] if !is_active => {
                open.push(Conditional { is_taken: false, is_decided: true })
            }
            [word @ ("ifdef" | "ifndef"), name] => {
                open.push(Conditional::new(macros.contains_key(name) == (word == "ifdef")))
            }
            ["if", ref words @ ..] => open.push(Conditional::new(test(words).ok_or_else(fault)?)),
            ["elif" | "else", ref words @ ..] => {
                let was_taken = open.pop().ok_or_else(fault)?.is_decided;
                let is_taken = !was_taken && (words.is_empty() || test(words).ok_or_else(fault)?);
                open.push(Conditional { is_taken, is_decided: was_taken || is_taken });
            }
            ["endif"] => {
                open.pop();
            }
            _ if !is_active => {}
            ["define", name, "(", ..] if !run[3].follows_space => {
                let end = words.iter().position(|word| *word == ")").ok_or_else(fault)?;
                let parameters = Some(words[4..end].iter().step_by(2).copied().collect());
                macros.insert(name, Macro { parameters, body: run[end + 1..].to_vec() });
            }
            ["define", name, ..] => {
                macros.insert(name, Macro { parameters: None, body: run[3..].to_vec() });
            }
            ["undef", name] => {
                macros.remove(name);
            }
            _ => return Err(fault()),
        }
    }
    Ok(output)
}

fn split(source: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut rest = source;
    let mut line = 1;
    let mut starts_line = true;
    let mut follows_space = true;
    while let bytes @ [first, ..] = rest.as_bytes() {
        let (length, is_token) = match bytes {
            [b'/', b'*', ..] => (rest.find("*/").map_or(rest.len(), |end| end + 2), false),
            [b'/', b'/', ..] => (rest.find('\n').unwrap_or(rest.len()), false),
            [b'\\', b'\n', ..] => (2, false),
            _ if first.is_ascii_whitespace() => (1, false),
            [b'"' | b'\'', ..] => {
                let mut end = 1;
                while end < bytes.len() && bytes[end] != *first {
                    end += if bytes[end] == b'\\' { 2 } else { 1 };
                }
                (rest.len().min(end + 1), true)
            }
            _ if first.is_ascii_alphanumeric() || *first == b'_' => {
                let continues =
                    |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'.' && first.is_ascii_digit();
                (bytes.iter().position(|byte| !continues(*byte)).unwrap_or(bytes.len()), true)
            }
            [b',' | b';' | b'(' | b')', ..] => (1, true),
            _ => (
                OPERATORS
                    .iter()
                    .find(|text| rest.starts_with(*text))
                    .map_or(rest.ceil_char_boundary(1), |text| text.len()),
                true,
            ),
        };
        let text = &rest[..length];
        rest = &rest[length..];
        if is_token {
            tokens.push(Token { text, line, starts_line, follows_space });
        } else {
            line += text.bytes().filter(|byte| *byte == b'\n').count() as u32;
        }
        starts_line = text == "\n" || starts_line && !is_token;
        follows_space = !is_token;
    }
    tokens
}

/// At `level` zero an `||` of terms, at one an `&&`, and at two a single term.
fn condition(words: &mut &[&str], macros: &Macros, level: usize) -> Option<bool> {
    if let Some(operator) = ["||", "&&"].get(level) {
        let mut value = condition(words, macros, level + 1)?;
        while words.first() == Some(operator) {
            *words = &words[1..];
            let other = condition(words, macros, level + 1)?;
            value = if level == 0 { value || other } else { value && other };
        }
        return Some(value);
    }
    match (*words.split_off_first()?, *words) {
        ("!", _) => condition(words, macros, level).map(|value| !value),
        ("(", _) => condition(words, macros, 0).filter(|_| words.split_off_first() == Some(&")")),
        ("defined", ["(", name, ")", rest @ ..]) => {
            *words = rest;
            Some(macros.contains_key(name))
        }
        _ => None,
    }
}

/// `inside` names the macros that are being expanded, and so stand for themselves.
fn expand<'a>(
    mut tokens: &[Token<'a>],
    macros: &Macros<'a>,
    inside: &mut Vec<&'a str>,
    output: &mut Vec<Token<'a>>,
) -> Result<(), Fault> {
    while let Some(token) = tokens.split_off_first() {
        let is_called = tokens.first().is_some_and(|next| next.text == "(");
        let found = is_word(token.text).then(|| macros.get(token.text)).flatten();
        let Some(found) =
            found.filter(|found| !inside.contains(&token.text) && (is_called || found.parameters.is_none()))
        else {
            output.push(*token);
            continue;
        };
        let mut arguments = vec![Vec::new()];
        let mut depth = 0;
        while found.parameters.is_some() {
            let next = tokens
                .split_off_first()
                .ok_or(Fault { line: token.line, cause: "a macro's call with no end".to_owned() })?;
            depth += i32::from(next.text == "(") - i32::from(next.text == ")");
            match (next.text, depth) {
                (_, 0) => break,
                ("(", 1) => {}
                (",", 1) => arguments.push(Vec::new()),
                _ => arguments.last_mut().expect("there is one").push(*next),
            }
        }
        let mut body = Vec::new();
        for part in &found.body {
            match found.parameters.iter().flatten().zip(&arguments).find(|(name, _)| **name == part.text) {
                Some((_, argument)) => expand(argument, macros, inside, &mut body)?,
                None => body.push(Token { line: token.line, ..*part }),
            }
        }
        inside.push(token.text);
        expand(&body, macros, inside, output)?;
        inside.pop();
    }
    Ok(())
}

/// The bytes of a string or character literal.
pub fn unquote(literal: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut rest = literal.as_bytes()[1..literal.len() - 1].iter().copied().peekable();
    while let Some(byte) = rest.next() {
        bytes.push(match (byte == b'\\').then(|| rest.next()).flatten() {
            None => byte,
            Some(b'n') => b'\n',
            Some(b't') => b'\t',
            Some(b'r') => b'\r',
            Some(first @ b'0'..=b'7') => std::iter::from_fn(|| rest.next_if(|digit| (b'0'..=b'7').contains(digit)))
                .take(2)
                .fold(first - b'0', |value, digit| value << 3 | (digit - b'0')),
            Some(other) => other,
        });
    }
    bytes
}
