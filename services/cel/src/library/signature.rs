//! Signatures of overloads, and the notation that the library declares them in.

use crate::types::{Type, names};

pub struct Signature {
    /// Whether the first parameter is written before the name, as in `text.size()`.
    pub member: bool,
    pub parameters: Vec<Type>,
    pub result: Type,
}

impl Signature {
    /// Reads `name(list<A>, int) -> A`. A dot before the name makes it a member of its first parameter.
    pub fn parse(text: &str) -> Option<(&str, Self)> {
        let (name, rest) = text.split_once('(')?;
        let (parameters, result) = rest.split_once(") -> ")?;
        let mut parameter_words = words(parameters).peekable();
        let mut parameters = Vec::new();
        while parameter_words.peek().is_some() {
            parameters.push(parse_type(&mut parameter_words)?);
        }
        let result = parse_type(&mut words(result))?;
        Some((name.trim_start_matches('.'), Self { member: name.starts_with('.'), parameters, result }))
    }
}

/// Each word takes a fixed number of types after it, so brackets carry no meaning.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(['<', '>', ',', ' ']).filter(|word| !word.is_empty())
}

fn parse_type<'t>(words: &mut impl Iterator<Item = &'t str>) -> Option<Type> {
    Some(match words.next()? {
        "dyn" => Type::Dyn,
        "bool" => Type::Bool,
        "int" => Type::Int,
        "uint" => Type::Uint,
        "double" => Type::Double,
        "string" => Type::String,
        "bytes" => Type::Bytes,
        "duration" => Type::DURATION,
        "timestamp" => Type::TIMESTAMP,
        "A" => Type::Parameter(0),
        "B" => Type::Parameter(1),
        "list" => Type::list(parse_type(words)?),
        "map" => Type::map(parse_type(words)?, parse_type(words)?),
        "optional" => Type::optional(parse_type(words)?),
        "type" => Type::Meta(parse_type(words)?.into()),
        word => Type::Named(names::LIBRARY.into_iter().find(|name| name.rsplit('.').next() == Some(word))?),
    })
}
