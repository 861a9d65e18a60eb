//! Go's regular expressions, compiled once and searched within the meter.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use regex_automata::meta;
use regex_syntax::hir::{Hir, HirKind};

use crate::meter::{Halt, Meter, OrUndefined, Outcome};

const MAX_PATTERN_BYTES: usize = 16 << 10;
/// As in CEL. A few Unicode classes that repeat 256 times take most of it.
const MAX_PROGRAM_BYTES: usize = 10 << 20;
/// What a thread may keep to speed up one expression.
const SEARCH_CACHE_BYTES: usize = 64 << 10;
/// All that is kept compiled in the process. When it is full it is emptied.
const CACHE_BYTES: usize = 32 << 20;
/// Go's own limit.
const MAX_REPEAT: u32 = 1_000;
const WORK_TO_COMPILE: usize = 10_000;
const WORK_PER_PATTERN_BYTE: usize = 200;
/// A Unicode class is hundreds of ranges.
const WORK_PER_UNICODE_CLASS: usize = 100_000;
/// To ignore case, each character of a range is looked up, and there may be a million.
const WORK_PER_FOLDED_RANGE: usize = 2_000_000;

static CACHE: RwLock<(BTreeMap<String, Arc<Regex>>, usize)> = RwLock::new((BTreeMap::new(), 0));

pub struct Regex {
    pub engine: meta::Regex,
    /// How many places of the pattern a search may have to follow at once.
    places: usize,
}

impl Regex {
    /// An invalid pattern is undefined.
    pub fn get(pattern: &str, meter: &Meter) -> Outcome<Arc<Self>> {
        if let Some(regex) = CACHE.read().0.get(pattern) {
            return Ok(regex.clone());
        }
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(Halt::Exhausted("the size of a pattern"));
        }
        let classes = pattern.matches("\\p").count() + pattern.matches("\\P").count();
        meter.work(
            WORK_TO_COMPILE + pattern.len() * WORK_PER_PATTERN_BYTE + classes * WORK_PER_UNICODE_CLASS,
        )?;
        meter.work(folded_ranges(pattern) * WORK_PER_FOLDED_RANGE)?;
        let hir = regex_syntax::ParserBuilder::new()
            .octal(true)
            .build()
            .parse(&translate(pattern)?)
            .or_undefined()?;
        let places = places(&hir)?;
        meter.work(places.saturating_mul(WORK_PER_PATTERN_BYTE))?;
        let config = meta::Config::new()
            .nfa_size_limit(Some(MAX_PROGRAM_BYTES))
            .hybrid_cache_capacity(SEARCH_CACHE_BYTES);
        let engine = meta::Builder::new().configure(config.dfa(false).onepass(false)).build_from_hir(&hir);
        let engine = engine.map_err(|_| Halt::Exhausted("the size of a pattern"))?;
        meter.work(engine.memory_usage())?;
        // A search keeps the ends of each group for each place.
        let slots = places.saturating_mul(engine.captures_len() * 64);
        meter.reserve(slots)?;
        let bytes = 2 * (engine.memory_usage() + SEARCH_CACHE_BYTES) + pattern.len() + slots;
        let (regex, mut cache) = (Arc::new(Self { engine, places }), CACHE.write());
        if cache.1 + bytes > CACHE_BYTES {
            *cache = Default::default();
        }
        cache.1 += bytes;
        cache.0.insert(pattern.into(), regex.clone());
        Ok(regex)
    }

    pub fn is_match(&self, text: &str, meter: &Meter) -> Outcome<bool> {
        meter.work(self.work(text.len()))?;
        Ok(self.engine.is_match(text))
    }

    pub fn work(&self, bytes: usize) -> usize {
        20 + bytes.saturating_mul(1 + self.places / 4)
    }
}

/// How many ranges beyond ASCII a pattern that ignores case may have.
fn folded_ranges(pattern: &str) -> usize {
    let ignores_case = |group: &str| group.chars().take_while(char::is_ascii_alphabetic).any(|it| it == 'i');
    if !pattern.split("(?").skip(1).any(ignores_case) {
        return 0;
    }
    let wide = ["-\\x{", "\\p", "\\P", "\\D", "\\W", "\\S", "[:^"].map(|sign| pattern.matches(sign).count());
    let spelled = pattern.split('-').skip(1).filter(|end| end.starts_with(|it: char| !it.is_ascii()));
    wide.iter().sum::<usize>() + spelled.count()
}

fn places(hir: &Hir) -> Outcome<usize> {
    Ok(match hir.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Repetition(it) if it.max.unwrap_or(it.min) > MAX_REPEAT => return Err(Halt::Undefined),
        HirKind::Repetition(it) => places(&it.sub)?.saturating_mul(it.max.unwrap_or(it.min).max(1) as usize),
        other => other.subs().iter().try_fold(1, |sum: usize, it| Ok(sum.saturating_add(places(it)?)))?,
    })
}

/// Rewrites what Rust reads otherwise than Go: Go's classes are ASCII, and more of its signs are plain.
fn translate(mut rest: &str) -> Outcome<String> {
    let (mut out, mut class_start) = (String::new(), None);
    // Within a class: whether the last item can start a range, and whether a range has started.
    let (mut is_single, mut in_range) = (false, false);
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        let mut is_set = false;
        match (character, class_start) {
            ('\\', _) => {
                let escape = rest.chars().next().or_undefined()?;
                rest = &rest[escape.len_utf8()..];
                is_set = "dDwWsSpP".contains(escape);
                match escape {
                    'd' | 'D' | 'w' | 'W' | 's' | 'S' => {
                        let negation = if escape.is_uppercase() { "^" } else { "" };
                        let members = match escape.to_ascii_lowercase() {
                            'd' => "0-9",
                            'w' => "0-9A-Za-z_",
                            _ => r"\t\n\f\r ",
                        };
                        out += &format!("[{negation}{members}]");
                    }
                    'b' | 'B' if class_start.is_none() => out += &format!("(?-u:\\{escape})"),
                    'Q' if class_start.is_none() => {
                        let (quoted, after) = rest.split_once("\\E").unwrap_or((rest, ""));
                        regex_syntax::escape_into(quoted, &mut out);
                        rest = after;
                    }
                    'p' | 'P' | 'x' => {
                        let length = if rest.starts_with('{') {
                            rest.find('}').or_undefined()? + 1
                        } else {
                            1 + usize::from(escape == 'x')
                        };
                        let (name, after) = rest.split_at_checked(length).or_undefined()?;
                        out += &format!("\\{escape}{name}");
                        rest = after;
                    }
                    'u' | 'U' => return Err(Halt::Undefined),
                    '1'..='7' if !rest.starts_with(|it: char| it.is_digit(8)) => return Err(Halt::Undefined),
                    '<' | '>' => out.push(escape),
                    _ => out.extend(['\\', escape]),
                }
            }
            ('[', None) => {
                out += if rest.starts_with('^') { "[^" } else { "[" };
                rest = rest.strip_prefix('^').unwrap_or(rest);
                (class_start, is_set) = (Some(out.len()), true);
            }
            ('[', Some(_)) if rest.starts_with(':') && rest.contains(":]") => {
                let (name, after) = rest.split_once(":]").or_undefined()?;
                out += &format!("[{name}:]");
                (rest, is_set) = (after, true);
            }
            (']', Some(start)) if out.len() > start => {
                out.push(']');
                class_start = None;
            }
            ('-', Some(_)) if is_single && !rest.starts_with(']') => {
                out.push('-');
                (is_single, in_range) = (false, true);
                continue;
            }
            ('[' | ']' | '&' | '~' | '-', Some(_)) => out.extend(['\\', character]),
            ('{', None) if !is_repeat(rest) => out += "\\{",
            _ => out.push(character),
        }
        (is_single, in_range) = (!is_set && !in_range, false);
    }
    Ok(out)
}

fn is_repeat(text: &str) -> bool {
    let after = text.trim_start_matches(|it: char| it.is_ascii_digit());
    let end =
        after.strip_prefix(',').map_or(after, |it| it.trim_start_matches(|it: char| it.is_ascii_digit()));
    after.len() < text.len() && end.starts_with('}')
}
