//! The named character classes of Go's regular expressions.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

/// A class that is written in the `regex` crate's syntax.
pub fn named_class(syntax: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(syntax).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        HirKind::Literal(literal) => Some(just(str::from_utf8(&literal.0).ok()?.chars().next()?)),
        _ => None,
    }
}

/// The characters between two code points, which may be surrogates.
pub fn between(low: u32, high: u32) -> ClassUnicode {
    let low = char::from_u32(low).unwrap_or('\u{e000}');
    let high = char::from_u32(high).unwrap_or('\u{d7ff}');
    ClassUnicode::new((low <= high).then(|| ClassUnicodeRange::new(low, high)))
}

fn just(only: char) -> ClassUnicode {
    between(only.into(), only.into())
}

/// `\d`, `\s` or `\w`, which hold ASCII alone.
pub fn perl(letter: char) -> Option<ClassUnicode> {
    let ranges: &[(char, char)] = match letter.to_ascii_lowercase() {
        'd' => &[('0', '9')],
        's' => &[('\t', '\n'), ('\x0c', '\r'), (' ', ' ')],
        'w' => &[('0', '9'), ('A', 'Z'), ('_', '_'), ('a', 'z')],
        _ => return None,
    };
    Some(ClassUnicode::new(ranges.iter().map(|&(low, high)| ClassUnicodeRange::new(low, high))))
}

/// The class of `[:name:]`.
pub fn posix(name: &str) -> Option<ClassUnicode> {
    regex_syntax::ast::ClassAsciiKind::from_name(name).and_then(|_| named_class(&format!("[[:{name}:]]")))
}

/// The class of `\p{name}`: a general category or a script. Since Go 1.25 a name's case and separators do not count.
pub fn unicode(name: &str) -> Option<ClassUnicode> {
    let name = name.replace([' ', '_', '-'], "").to_ascii_lowercase();
    match name.as_str() {
        "cs" | "surrogate" => Some(ClassUnicode::empty()),
        // The library would read on past this prefix, and past other signs.
        _ if name.starts_with("is") || !name.bytes().all(|byte| byte.is_ascii_alphabetic()) => None,
        _ => named_class(&format!(r"\p{{gc={name}}}")).or_else(|| named_class(&format!(r"\p{{sc={name}}}"))),
    }
}
