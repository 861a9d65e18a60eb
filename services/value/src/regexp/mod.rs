//! A parser of Go's regular expressions. The `regex` crate's own reads many of them differently.

mod classes;

use regex_syntax::hir::{Class, ClassUnicode, Dot, Hir, Look, Repetition};

use Refusal::Syntax;
pub use classes::named_class;

/// Go's limits on a repeat count, also as a product of nested ones, and on nesting.
const MAX_REPEAT: u32 = 1000;
const MAX_DEPTH: usize = 1000;
/// The work and memory of reading one item, and the work of looking up a named class.
const ITEM_WORK: usize = 40;
const ITEM_BYTES: usize = 200;
const NAMED_CLASS_WORK: usize = 2000;

const BAD_REPEAT: &str = "invalid repeat count";
const BAD_ESCAPE: &str = "invalid escape sequence";
const BAD_RANGE: &str = "invalid character class range";
const BAD_FLAGS: &str = "invalid or unsupported Perl syntax";

/// The bounds of the language that reads a pattern. Each is asked before the work is done or the memory is taken.
pub trait Meter {
    /// Says that a bound was reached.
    type Limit;

    /// A unit is about 5 ns.
    fn work(&mut self, units: usize) -> Result<(), Self::Limit>;
    /// Accounts for memory.
    fn reserve(&mut self, bytes: usize) -> Result<(), Self::Limit>;
}

/// Why a pattern was not read.
pub enum Refusal<L> {
    /// Go refuses it, in these words.
    Syntax(&'static str),
    /// The meter stopped it.
    Limit(L),
}

impl<L> From<L> for Refusal<L> {
    fn from(limit: L) -> Self {
        Self::Limit(limit)
    }
}

type Parsed<T, M> = Result<T, Refusal<<M as Meter>::Limit>>;

/// A pattern or a part of one, with measures of what its automaton will take.
pub struct Fragment {
    hir: Hir,
    /// How many characters and classes it has once repeats are written out.
    pub positions: usize,
    /// The same, with each class counted by its ranges.
    pub size: usize,
    depth: usize,
    /// The largest product of nested repeat counts.
    repeats: u32,
}

#[derive(Clone, Copy, Default)]
struct Flags {
    fold_case: bool,
    multi_line: bool,
    dot_matches_newline: bool,
    lazy: bool,
}

/// An open parenthesis, or the whole pattern.
#[derive(Default)]
struct Group {
    /// Its number, if it captures.
    capture: Option<u32>,
    flags: Flags,
    alternatives: Vec<Fragment>,
    items: Vec<Fragment>,
}

struct Parser<'t, 'm, M> {
    rest: &'t str,
    meter: &'m mut M,
    group: Group,
    enclosing: Vec<Group>,
    names: Vec<&'t str>,
    keeps_captures: bool,
}

/// The pattern, and the name of each group that captures. A name may be empty, or repeat.
pub fn parse<'t, M: Meter>(
    source: &'t str,
    keeps_captures: bool,
    meter: &mut M,
) -> Result<(Fragment, Vec<&'t str>), Refusal<M::Limit>> {
    let mut parser = Parser {
        rest: source,
        meter,
        group: Group::default(),
        enclosing: Vec::new(),
        names: Vec::new(),
        keeps_captures,
    };
    let mut after_repeat = false;
    while let Some(character) = parser.next() {
        parser.meter.work(ITEM_WORK)?;
        parser.meter.reserve(ITEM_BYTES)?;
        let bounds = parser.repeat_bounds(character)?;
        match bounds {
            Some(_) if after_repeat => return Err(Syntax("invalid nested repetition operator")),
            Some((min, max)) => parser.repeat(min, max)?,
            None => parser.item(character)?,
        }
        after_repeat = bounds.is_some();
    }
    if !parser.enclosing.is_empty() {
        return Err(Syntax("missing closing )"));
    }
    Ok((parser.group.close(), parser.names))
}

impl Fragment {
    /// Runs a compiler, which recurses on each level of the pattern, with the stack for that.
    pub fn compile<T>(&self, compiler: impl FnOnce(&Hir) -> T) -> T {
        const STACK_BYTES_PER_LEVEL: usize = 16 << 10;
        let stack_bytes = (self.depth + 4) * STACK_BYTES_PER_LEVEL;
        stacker::maybe_grow(stack_bytes, stack_bytes, || compiler(&self.hir))
    }

    fn leaf(hir: Hir, size: usize) -> Self {
        Self { hir, positions: 1, size, depth: 1, repeats: 1 }
    }

    fn joined(mut parts: Vec<Self>, join: fn(Vec<Hir>) -> Hir) -> Self {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let total = |measure: fn(&Self) -> usize| parts.iter().map(measure).fold(1, usize::saturating_add);
        let (positions, size) = (total(|part| part.positions), total(|part| part.size));
        let depth = 1 + parts.iter().map(|part| part.depth).max().unwrap_or(0);
        let repeats = parts.iter().map(|part| part.repeats).max().unwrap_or(1);
        let hir = crate::with_stack(|| join(parts.into_iter().map(|part| part.hir).collect()));
        Self { hir, positions, size, depth, repeats }
    }
}

impl Group {
    fn end_alternative(&mut self) {
        self.alternatives.push(Fragment::joined(std::mem::take(&mut self.items), Hir::concat));
    }

    fn close(mut self) -> Fragment {
        self.end_alternative();
        let inner = Fragment::joined(self.alternatives, Hir::alternation);
        let Some(index) = self.capture else { return inner };
        let hir = Hir::capture(regex_syntax::hir::Capture { index, name: None, sub: Box::new(inner.hir) });
        Fragment { hir, depth: inner.depth + 1, ..inner }
    }
}

impl<M: Meter> Parser<'_, '_, M> {
    fn next(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn item(&mut self, character: char) -> Parsed<(), M> {
        let flags = self.group.flags;
        match character {
            '(' => self.open_group()?,
            ')' => {
                let outer = self.enclosing.pop().ok_or(Syntax("unexpected )"))?;
                let inner = std::mem::replace(&mut self.group, outer).close();
                // Closing a group may copy its parts into the enclosing one.
                self.meter.work(inner.positions.min(self.rest.len() + 1) * 4)?;
                self.push(inner)?;
            }
            '|' => self.group.end_alternative(),
            '^' => self.push_look(if flags.multi_line { Look::StartLF } else { Look::Start }),
            '$' => self.push_look(if flags.multi_line { Look::EndLF } else { Look::End }),
            '.' => {
                let dot = if flags.dot_matches_newline { Dot::AnyChar } else { Dot::AnyCharExceptLF };
                self.push(Fragment::leaf(Hir::dot(dot), 10))?;
            }
            '[' => {
                let class = self.bracketed()?;
                self.push_class(class)?;
            }
            '\\' => self.escaped_item()?,
            _ => self.push_character(character.into())?,
        }
        Ok(())
    }

    fn push(&mut self, item: Fragment) -> Parsed<(), M> {
        if item.depth > MAX_DEPTH {
            return Err(Syntax("expression nests too deeply"));
        }
        self.group.items.push(item);
        Ok(())
    }

    fn push_look(&mut self, look: Look) {
        self.group.items.push(Fragment::leaf(Hir::look(look), 1));
    }

    fn push_character(&mut self, code: u32) -> Parsed<(), M> {
        let class = self.folded(classes::between(code, code), false)?;
        self.push_class(class)
    }

    fn push_class(&mut self, class: ClassUnicode) -> Parsed<(), M> {
        let ranges = class.ranges().len();
        self.meter.reserve(ranges * size_of::<[char; 2]>())?;
        let size = if class.is_ascii() { 1 + ranges / 8 } else { 10 + ranges / 2 };
        self.push(Fragment::leaf(Hir::class(Class::Unicode(class)), size))
    }

    /// Adds the other cases of a class's letters if the flag says so, and then negates it if asked.
    fn folded(&mut self, mut class: ClassUnicode, negated: bool) -> Parsed<ClassUnicode, M> {
        if self.group.flags.fold_case {
            self.meter.work(class.iter().map(|range| range.len()).sum())?;
            class.case_fold_simple();
        }
        if negated {
            class.negate();
        }
        Ok(class)
    }

    /// The bounds of the repeat that a character starts. A brace that starts none is a literal.
    fn repeat_bounds(&mut self, character: char) -> Parsed<Option<(u32, Option<u32>)>, M> {
        let count = |digits: &str| {
            let plain = digits == "0"
                || digits.starts_with(|first| ('1'..='9').contains(&first)) && !digits.contains(',');
            plain.then(|| digits.parse().unwrap_or(u32::MAX))
        };
        let braces = |rest: &'_ str| {
            let length = rest.bytes().take_while(|byte| byte.is_ascii_digit() || *byte == b',').count();
            let inside = rest[length..].starts_with('}').then(|| &rest[..length])?;
            let (min, max) = inside.split_once(',').unwrap_or((inside, inside));
            Some((length + 1, count(min)?, if max.is_empty() { None } else { Some(count(max)?) }))
        };
        Ok(Some(match (character, (character == '{').then(|| braces(self.rest)).flatten()) {
            ('*', _) => (0, None),
            ('+', _) => (1, None),
            ('?', _) => (0, Some(1)),
            (_, Some((_, min, max))) if !(min..=MAX_REPEAT).contains(&max.unwrap_or(min)) => {
                return Err(Syntax(BAD_REPEAT));
            }
            (_, Some((length, min, max))) => {
                self.rest = &self.rest[length..];
                (min, max)
            }
            _ => return Ok(None),
        }))
    }

    fn repeat(&mut self, min: u32, max: Option<u32>) -> Parsed<(), M> {
        let greedy = self.eat("?") == self.group.flags.lazy;
        let item = self.group.items.pop().ok_or(Syntax("missing argument to repetition operator"))?;
        let copies = max.unwrap_or(min.max(1));
        if item.repeats * copies > MAX_REPEAT {
            return Err(Syntax(BAD_REPEAT));
        }
        let repeated = |measure: usize| measure.saturating_mul(copies as usize).saturating_add(1);
        self.push(Fragment {
            hir: Hir::repetition(Repetition { min, max, greedy, sub: Box::new(item.hir) }),
            positions: repeated(item.positions),
            size: repeated(item.size),
            depth: item.depth + 1,
            repeats: (item.repeats * copies).max(1),
        })
    }

    fn open_group(&mut self) -> Parsed<(), M> {
        let mut flags = self.group.flags;
        let name = if self.eat("?P<") || self.eat("?<") {
            let is_name = |name: &str| {
                !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            };
            let named = self.rest.split_once('>').filter(|(name, _)| is_name(name));
            let name;
            (name, self.rest) = named.ok_or(Syntax("invalid named capture"))?;
            Some(name)
        } else if !self.eat("?") {
            Some("")
        } else if self.read_flags(&mut flags)? {
            None
        } else {
            self.group.flags = flags;
            return Ok(());
        };
        self.names.extend(name);
        let capture = (name.is_some() && self.keeps_captures).then_some(self.names.len() as u32);
        self.enclosing.push(std::mem::replace(&mut self.group, Group { capture, flags, ..Group::default() }));
        Ok(())
    }

    /// Reads what follows `(?`, and says whether it opens a group.
    fn read_flags(&mut self, flags: &mut Flags) -> Parsed<bool, M> {
        let (mut setting, mut complete) = (true, true);
        loop {
            let character = self.next().ok_or(Syntax(BAD_FLAGS))?;
            match character {
                'i' => flags.fold_case = setting,
                'm' => flags.multi_line = setting,
                's' => flags.dot_matches_newline = setting,
                'U' => flags.lazy = setting,
                '-' if setting => setting = false,
                ':' | ')' if complete => return Ok(character == ':'),
                _ => return Err(Syntax(BAD_FLAGS)),
            }
            complete = character != '-';
        }
    }

    fn escaped_item(&mut self) -> Parsed<(), M> {
        let looks =
            [("A", Look::Start), ("z", Look::End), ("b", Look::WordAscii), ("B", Look::WordAsciiNegate)];
        if let Some((_, look)) = looks.into_iter().find(|(letter, _)| self.eat(letter)) {
            self.push_look(look);
        } else if self.eat("Q") {
            let literal;
            (literal, self.rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.meter.work(literal.len() * ITEM_WORK)?;
            self.meter.reserve(literal.len() * ITEM_BYTES)?;
            literal.chars().try_for_each(|character| self.push_character(character.into()))?;
        } else if let Some(class) = self.escaped_class()? {
            self.push_class(class)?;
        } else {
            let code = self.escaped_character()?;
            self.push_character(code)?;
        }
        Ok(())
    }

    /// The class that follows a backslash, if one does.
    fn escaped_class(&mut self) -> Parsed<Option<ClassUnicode>, M> {
        let Some(letter) = self.rest.chars().next().filter(|letter| "dDsSwWpP".contains(*letter)) else {
            return Ok(None);
        };
        self.next();
        let mut negated = letter.is_ascii_uppercase();
        let class = match classes::perl(letter) {
            Some(class) => class,
            None => {
                let name;
                (name, self.rest) = match self.rest.strip_prefix('{') {
                    Some(braced) => braced.split_once('}').ok_or(Syntax(BAD_RANGE))?,
                    None => self.rest.split_at(self.rest.ceil_char_boundary(1)),
                };
                negated ^= name.starts_with('^');
                self.meter.work(NAMED_CLASS_WORK + name.len() * ITEM_WORK)?;
                classes::unicode(name.strip_prefix('^').unwrap_or(name)).ok_or(Syntax(BAD_RANGE))?
            }
        };
        self.folded(class, negated).map(Some)
    }

    /// The code point that follows a backslash.
    fn escaped_character(&mut self) -> Parsed<u32, M> {
        let octal_digits = self.rest.bytes().take(3).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
        let (radix, digits, rest) = if octal_digits > 1 || self.rest.starts_with('0') {
            (8, &self.rest[..octal_digits], &self.rest[octal_digits..])
        } else if self.eat("x") {
            let braced = self.rest.strip_prefix('{').map(|braced| braced.split_once('}'));
            let (digits, rest) =
                braced.unwrap_or_else(|| self.rest.split_at_checked(2)).ok_or(Syntax(BAD_ESCAPE))?;
            (16, digits, rest)
        } else {
            return Ok(match self.next().ok_or(Syntax("trailing backslash at end of expression"))? {
                'a' => 0x07,
                'f' => 0x0c,
                'n' => 0x0a,
                'r' => 0x0d,
                't' => 0x09,
                'v' => 0x0b,
                other if other.is_ascii() && !other.is_ascii_alphanumeric() => other.into(),
                _ => return Err(Syntax(BAD_ESCAPE)),
            });
        };
        self.rest = rest;
        let code = u32::from_str_radix(digits, radix).ok();
        code.filter(|code| *code <= char::MAX.into() && !digits.starts_with('+')).ok_or(Syntax(BAD_ESCAPE))
    }

    /// Reads a class after its opening bracket.
    fn bracketed(&mut self) -> Parsed<ClassUnicode, M> {
        let negated = self.eat("^");
        let mut ranges = Vec::new();
        loop {
            let member = self.class_member()?;
            self.meter.work(ITEM_WORK + member.ranges().len() * 8)?;
            self.meter.reserve(size_of_val(member.ranges()))?;
            ranges.extend_from_slice(member.ranges());
            if self.eat("]") {
                let mut class = ClassUnicode::new(ranges);
                if negated {
                    class.negate();
                }
                return Ok(class);
            }
        }
    }

    fn class_member(&mut self) -> Parsed<ClassUnicode, M> {
        if let Some(after) = self.rest.strip_prefix("[:") {
            self.meter.work(NAMED_CLASS_WORK / 4 + after.len() / 4)?;
            if let Some((name, rest)) = after.split_once(":]") {
                self.rest = rest;
                let class =
                    classes::posix(name.strip_prefix('^').unwrap_or(name)).ok_or(Syntax(BAD_RANGE))?;
                return self.folded(class, name.starts_with('^'));
            }
        }
        let start = self.rest;
        if self.eat("\\") {
            match self.escaped_class()? {
                Some(class) => return Ok(class),
                None => self.rest = start,
            }
        }
        let low = self.class_character()?;
        let is_range = self.rest != "-" && !self.rest.starts_with("-]") && self.eat("-");
        let high = if is_range { self.class_character()? } else { low };
        if high < low {
            return Err(Syntax(BAD_RANGE));
        }
        self.folded(classes::between(low, high), false)
    }

    fn class_character(&mut self) -> Parsed<u32, M> {
        match self.next().ok_or(Syntax("missing closing ]"))? {
            '\\' => self.escaped_character(),
            character => Ok(character.into()),
        }
    }
}
