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

/// The class of `\p{name}`: a general category by its short name, or a script.
pub fn unicode(name: &str) -> Option<ClassUnicode> {
    let is_capitalised = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_uppercase())
            && word.bytes().all(|byte| byte.is_ascii_alphabetic())
    };
    match name {
        "Any" => Some(between(0, char::MAX.into())),
        "C" => named_class(r"[\p{Cc}\p{Cf}\p{Co}]"),
        "Cs" => Some(ClassUnicode::empty()),
        "Cn" => None,
        _ if !name.split('_').all(is_capitalised) || name.len() > 1 && name == name.to_ascii_uppercase() => {
            None
        }
        _ if name.len() <= 2 && name != "Yi" => named_class(&format!(r"\p{{gc={name}}}")),
        _ => named_class(&format!(r"\p{{sc={name}}}")),
    }
}
