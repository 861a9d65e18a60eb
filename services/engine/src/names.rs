//! Kubernetes' rules for names, and guesses at misspelt ones.

/// Whether the text is an RFC 1123 label, of any length.
pub fn is_label(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

/// Whether the text is labels joined by dots, in at most 253 bytes.
pub fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_label)
}

/// Whether the text can be the value of a label.
pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= 63 && is_word(text, |byte| byte.is_ascii_alphanumeric(), b"-_."))
}

/// Whether the text is `name` or `prefix/name`, as the key of a label must be.
pub fn is_qualified_name(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_subdomain) && !name.is_empty() && is_label_value(name)
}

fn is_word(text: &str, is_letter: impl Fn(u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(|&byte| is_letter(byte))
        && bytes.last().is_some_and(|&byte| is_letter(byte))
        && bytes.iter().all(|&byte| is_letter(byte) || inner.contains(&byte))
}

/// The candidate that `given` is most likely a slip for.
pub fn nearest<T: AsRef<str>>(given: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    const MAX_NAME_BYTES: usize = 320;
    let given = given.get(..given.floor_char_boundary(MAX_NAME_BYTES))?.to_lowercase();
    let scored = candidates
        .into_iter()
        .map(|name| (strsim::osa_distance(&given, &name.as_ref().to_lowercase()), name));
    scored
        .filter(|(distance, _)| *distance <= (given.len() / 3).clamp(1, 3))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}
