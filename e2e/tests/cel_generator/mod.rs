//! Seeded CEL expressions, most of them well typed, and objects for them to read.

mod grammar;

use fastrand::Rng;
use serde_json::{Value, json};

use grammar::{FRAGMENTS, PRINTABLE, RULES};

const DEPTH: usize = 3;

pub struct Generator {
    random: Rng,
    /// The variables of the enclosing macros, each with its sort.
    scope: Vec<(&'static str, &'static str)>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { random: Rng::with_seed(seed), scope: Vec::new() }
    }

    pub fn expression(&mut self) -> String {
        let (sort, depth) = (self.pick(PRINTABLE), self.random.usize(1..=DEPTH));
        self.of_sort(sort, depth)
    }

    /// A `spec` with the fields that the grammar reads. Now and then one is missing, null or of another type.
    pub fn spec(&mut self) -> Value {
        let mut spec = json!({});
        for field in ["b", "i", "d", "s", "li", "ls", "m", "rows"] {
            let like =
                if self.random.u8(..12) == 0 { self.pick(&["null", "i", "s", "li", "m"]) } else { field };
            if self.random.u8(..16) != 0 {
                spec[field] = self.value(like);
            }
        }
        spec
    }

    fn value(&mut self, like: &str) -> Value {
        let count = 0..self.random.usize(..4);
        match like {
            "b" => self.random.bool().into(),
            "i" => self.pick(&[0, 1, 2, 3, -1, 7, 1 << 53, i64::MAX]).into(),
            // A whole double would reach a webhook as an integer.
            "d" => self.pick(&[0.5, -2.25, 1234.5, 1e-7]).into(),
            "s" => self.pick(&["", "a", "b", "héllo wörld", "a,b,,c", "12", " x\t", "A\"b\\"]).into(),
            "li" => count.map(|_| self.value("i")).collect(),
            "ls" => count.map(|_| self.value("s")).collect(),
            "rows" => count.map(|_| self.value("m")).collect(),
            "m" => Value::Object(
                count.map(|_| (self.pick(&["a", "b", "c"]).to_owned(), self.value("i"))).collect(),
            ),
            _ => Value::Null,
        }
    }

    fn of_sort(&mut self, sort: &str, depth: usize) -> String {
        if let Some((_, most, fragments)) = FRAGMENTS.iter().find(|(name, ..)| *name == sort) {
            let fragments: Vec<_> = fragments.split(' ').collect();
            let count = self.random.usize(1..=*most);
            let text: String = (0..count).map(|_| self.pick(&fragments)).collect();
            return text.replace('␣', " ").replace('\\', "\\\\");
        }
        let variable = self.scope.iter().rev().find(|(_, of)| *of == sort).map(|(name, _)| *name);
        match (self.random.u8(..100), variable) {
            (0..50, Some(name)) => return name.to_owned(),
            (50, _) => {
                let other = self.pick(RULES).0;
                return self.of_sort(other, depth);
            }
            (51..54, _) => {
                let other = self.pick(RULES).0;
                return format!("dyn({})", self.of_sort(other, depth));
            }
            (54..58, _) => return format!("dyn({})", self.of_sort(sort, depth)),
            _ => {}
        }
        let (_, leaves, branches) = RULES.iter().find(|(name, ..)| *name == sort).expect("a known sort");
        let templates: Vec<_> = if depth == 0 { leaves } else { branches }.split(" ; ").collect();
        let template = self.pick(&templates);
        self.fill(template.trim(), depth.saturating_sub(1))
    }

    /// Fills each `«sort»`. In `«sort x:sort»` the variable `x` is in scope.
    fn fill(&mut self, template: &'static str, depth: usize) -> String {
        let mut text = String::new();
        for (position, piece) in template.split(['«', '»']).enumerate() {
            if position % 2 == 0 {
                text += piece;
                continue;
            }
            let mut words = piece.split(' ');
            let sort = words.next().unwrap();
            let outer = self.scope.clone();
            for (name, of) in words.filter_map(|word| word.split_once(':')) {
                self.scope.retain(|(known, _)| *known != name);
                self.scope.push((name, of));
            }
            let depth = self.random.usize(..=depth);
            text += &self.of_sort(sort, depth);
            self.scope = outer;
        }
        text
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }
}
