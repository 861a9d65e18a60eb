//! Writes rule bodies, and the review that they read.
//!
//! Operands come from the review or through `same`, so that OPA's type checker, which would refuse the
//! whole round, cannot know their types.

pub const PRELUDE: &str = r#"package generated
import future.keywords
same(x) = x
small(n) { n < 5 }
anything(_) = true
grade(n) = "high" { n > 10 } else = false { n == 0 } else = "low" { is_number(n) }
word(1) = "one"
word([x, _]) = x
default colour(_) = "grey"
colour(n) = "red" { is_string(n) }
members(c) = {x | x := c[_]}
default limit = 3
limit = input.review.v0.a
numbers_seen[n] { n := input.review.v1[_]; is_number(n) } { n := 7 }
table[k] = v { v := input.review.v2[k] }
"#;

/// The JSON of the values that each letter of a form stands for, with ` ¦ ` between them.
const VALUES: [(char, &str); 15] = [
    (
        'N',
        "0 ¦ 1 ¦ 2 ¦ -3 ¦ 7 ¦ 12 ¦ 0.5 ¦ -2.5 ¦ 0.1 ¦ -0.4 ¦ 2.675 ¦ 1000000 ¦ 1234567.5 ¦ 0.00001 ¦ 9007199254740993 ¦ 9223372036854775807",
    ),
    ('I', "0 ¦ 1 ¦ 2 ¦ -1 ¦ 3 ¦ 8 ¦ 16"),
    (
        'S',
        r#""" ¦ "a" ¦ "b" ¦ "a.b" ¦ "a,b, c" ¦ " Ab1 " ¦ "é٣ß" ¦ "q\"<\n" ¦ "12" ¦ "-1.50" ¦ "aaa" ¦ "a/b:c" ¦ "YQ==" ¦ "%41+" ¦ "a{""#,
    ),
    (
        'A',
        r#"[] ¦ [1, 2] ¦ [3, 1, 2, 1] ¦ ["a", "b"] ¦ ["b"] ¦ [null, false, "a", 0.5] ¦ [[1, 2], ["a", "b"]] ¦ [{"a": 1}, {"a": {"b": 2}}] ¦ [true]"#,
    ),
    (
        'O',
        r#"{} ¦ {"a": 1} ¦ {"a": false, "b": null} ¦ {"b": [1], "a": {"b": 2}} ¦ {"a": {"c": 3}} ¦ {"a": "b", "b": "x"} ¦ {"a": ["b"], "b": ["c"]}"#,
    ),
    ('B', "true ¦ false ¦ null"),
    (
        'R',
        r#""a" ¦ "" ¦ "^a.*$" ¦ "\\d+" ¦ "(\\w)(\\W)?" ¦ "[,.]\\s*" ¦ "a*" ¦ "(" ¦ "a{" ¦ "(?i)ab" ¦ "[\\w-.]+" ¦ "\\bb" ¦ "\\Q.\\E" ¦ "[[:alpha:]]{2}" ¦ "[^]a[]" ¦ "\\pL"
"(?P<n>a)|(?P<n>b)" ¦ "(?<1n>a)(b){0}" ¦ "a**" ¦ "(?x)a b" ¦ "(a{99}){99}" ¦ "[a&&b]" ¦ "\\p{letter}" ¦ "\\p{Alphabetic}" ¦ "\\b{start}a""#,
    ),
    (
        'G',
        r#""*" ¦ "**" ¦ "a*" ¦ "*.b" ¦ "?" ¦ "a?b" ¦ "{a,b}" ¦ "[a-c]*" ¦ "[!a]" ¦ "a/**" ¦ "a\\{" ¦ "*:*""#,
    ),
    ('D', r#"[] ¦ null ¦ ["/"] ¦ [":", "."]"#),
    (
        'F',
        r#""%v" ¦ "%s|%d" ¦ "%5v|%-5v|" ¦ "%q" ¦ "%.2f" ¦ "%05d" ¦ "%x" ¦ "%e %g" ¦ "%t" ¦ "100%% %" ¦ "%[2]v %[1]v" ¦ "%+d" ¦ "%.1s" ¦ "%+v""#,
    ),
    (
        'U',
        r#""1" ¦ "100m" ¦ "1000m" ¦ "1.5Gi" ¦ "2k" ¦ "10MB" ¦ "1M" ¦ "0.5" ¦ "1e3" ¦ "1E" ¦ "3 Ki" ¦ "Mi" ¦ "-1Ki" ¦ "1kib" ¦ "5b""#,
    ),
    (
        'C',
        r#""10.0.0.0/8" ¦ "10.1.2.3" ¦ "10.1.0.0/16" ¦ "0.0.0.0/0" ¦ "fd00::/8" ¦ "fd00::1" ¦ "10.0.0.0/33" ¦ "192.168.1.7/24""#,
    ),
    ('V', r#""1.2.3" ¦ "1.10.0" ¦ "v1.2.3" ¦ "1.2" ¦ "1.2.3-rc.1" ¦ "1.2.3-rc.a" ¦ "1.2.3+b""#),
    ('T', r#"0 ¦ 1706700000000000000 ¦ [1706700000000000000, "Asia/Tokyo"] ¦ -1"#),
    (
        'J',
        r#""{\"b\": [1, null], \"a\": 0.5}" ¦ "[1" ¦ "a: [b, 1]" ¦ "true" ¦ "1h30m" ¦ "1.5d2h" ¦ "-1y1w" ¦ "2024-02-29T10:00:00.5+01:00" ¦ "2024-02-29""#,
    ),
];

/// `#` and a letter is an operand: one of [`VALUES`], `X` for any, `E` for a set and `L` for any collection.
const TERMS: &str = "#N + #N ¦ #N - #N ¦ #N * #N ¦ #N / #N ¦ #N % #N ¦ #N - #N * #N + #N ¦ #X == #X ¦ #X != #X ¦ #X < #X ¦ #X >= #X
#E | #E ¦ #E & #E ¦ #E - #E ¦ #X in #L ¦ (#X, #X in #L) ¦ [#X, #X] ¦ {#X, #X} ¦ {#S: #X} ¦ #L[#X] ¦ #O.a ¦ #O.a.b ¦ #A[#I] ¦ #L[_]
[y | y := #L[_]; y != #X] ¦ {k | #L[k]} ¦ {k: y | y := #L[k]} ¦ [[k, y] | some k, y in #L] ¦ [y | walk(#X, y)] ¦ [y | y := #L[_][_]]
small(#N) ¦ anything(#X) ¦ grade(#N) ¦ word(#X) ¦ colour(#X) ¦ limit ¦ numbers_seen ¦ numbers_seen[#N] ¦ table ¦ table[#S]
abs(#N) ¦ round(#N) ¦ ceil(#N) ¦ floor(#N) ¦ to_number(#X) ¦ format_int(#N, #I) ¦ numbers.range(same(2), count(#L)) ¦ bits.and(#I, #I) ¦ bits.xor(#I, #I)
count(#X) ¦ sum(#L) ¦ product(#L) ¦ max(#L) ¦ min(#L) ¦ sort(#L) ¦ any(#L) ¦ all(#L) ¦ type_name(#X) ¦ is_string(#X) ¦ is_object(#X) ¦ is_set(#X)
array.concat(#A, #A) ¦ array.slice(#A, #I, #I) ¦ array.reverse(#A) ¦ union(same({#E, #E})) ¦ intersection(same({#E, #E})) ¦ graph.reachable(#O, #A)
object.get(#O, #S, #X) ¦ object.get(#O, #A, #X) ¦ object.keys(#O) ¦ object.remove(#O, #L) ¦ object.filter(#O, #L) ¦ object.union(#O, #O) ¦ object.subset(#O, #O)
concat(#S, #L) ¦ contains(#S, #S) ¦ startswith(#S, #S) ¦ endswith(#S, #S) ¦ lower(#S) ¦ upper(#S) ¦ split(#S, #S) ¦ replace(#S, `a`, #S) ¦ replace(`a.b`, #S, #S) ¦ substring(#S, #I, #I)
indexof(#S, #S) ¦ indexof_n(#S, #S) ¦ trim(#S, #S) ¦ trim_left(#S, #S) ¦ trim_right(#S, #S) ¦ trim_prefix(#S, #S) ¦ trim_suffix(#S, #S) ¦ trim_space(#S)
strings.reverse(#S) ¦ strings.count(#S, #S) ¦ strings.any_prefix_match(#S, #L) ¦ strings.any_suffix_match(#L, #S) ¦ strings.replace_n(#O, #S)
sprintf(#F, [#X]) ¦ sprintf(#F, [#N, #X]) ¦ sprintf(#F, #A) ¦ units.parse(#U) ¦ units.parse_bytes(#U) ¦ semver.compare(#V, #V) ¦ semver.is_valid(#V)
regex.match(#R, #S) ¦ regex.is_valid(#R) ¦ regex.split(#R, #S) ¦ regex.find_n(#R, #S, #I) ¦ regex.find_all_string_submatch_n(#R, #S, #I) ¦ regex.replace(#S, #R, `<$1 $n>`)
glob.match(#G, #D, #S) ¦ glob.quote_meta(#G) ¦ net.cidr_contains(#C, #C) ¦ net.cidr_intersects(#C, #C) ¦ net.cidr_is_valid(#C)
json.marshal(#X) ¦ json.unmarshal(#J) ¦ json.is_valid(#J) ¦ base64.encode(#S) ¦ base64.is_valid(#S) ¦ base64url.encode(#S) ¦ hex.encode(#S) ¦ urlquery.encode(#S) ¦ urlquery.decode(#S)
time.date(#T) ¦ time.clock(#T) ¦ time.weekday(#T) ¦ time.add_date(same(1706700000000000000), #I, #I, #I) ¦ time.parse_duration_ns(#J) ¦ time.parse_rfc3339_ns(#J)";

/// `@` is a term, and `$` a variable that no other literal has.
const CONDITIONS: &str = "@ ¦ not @ ¦ not @ ¦ not #X ¦ not #X == #X ¦ not #X = #X ¦ not #X != #X ¦ not [#X] == #A ¦ not #L[#X] == #X
every $ in #L { $ != #X } ¦ every $k, $ in #X { not small($); $k != #X } ¦ some $ in #L; $ > #X ¦ #L[$] == #L[$] ¦ $ > #N; $ = #L[_]
[$, _] = #A; $ ¦ [$, $] = #A ¦ {\"a\": $} = #O; $ ¦ [$, #X] = [#X, $k]; $ != $k ¦ count(#L, $); not small($) ¦ not count(#L, 2)
limit > 2 with input.review.v0 as #O ¦ not table.a with input as {\"review\": {\"v2\": #O}} ¦ $ := #N; ($ + 1) > 2 ¦ count([1 | #L[$]]) > 0; $ = #X";

pub struct Generator {
    random: fastrand::Rng,
    /// The members `v0`, `v1`, … of the review.
    values: Vec<&'static str>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let mut generator = Self { random: fastrand::Rng::with_seed(seed), values: Vec::new() };
        for letter in ['O', 'A', 'O'] {
            generator.member(letter);
        }
        generator
    }

    pub fn review(&self) -> String {
        let members: Vec<_> =
            self.values.iter().enumerate().map(|(index, json)| format!(r#""v{index}": {json}"#)).collect();
        format!("{{{}}}", members.join(","))
    }

    /// A body with the review's values written into it.
    pub fn explain(&self, body: &str) -> String {
        let values = self.values.iter().enumerate().rev();
        values.fold(body.into(), |body, (index, json)| body.replace(&format!("input.review.v{index}"), json))
    }

    pub fn body(&mut self) -> String {
        let mut lines = Vec::new();
        for index in 0..self.random.usize(0..5).saturating_sub(2) {
            let condition = self.pick(CONDITIONS).replace('$', &format!("x{index}")).replace("; ", "\n");
            // OPA calls a variable that iterates inside `not` unsafe.
            let term = std::iter::repeat_with(|| self.pick(TERMS)).find(|it| *it != "#L[_]").unwrap();
            lines.push(self.fill(&condition.replace('@', term), 1));
        }
        let term = self.pick(TERMS);
        lines.push(format!(r#"msg := sprintf("%v", [{}])"#, self.fill(term, 2)));
        lines.join("\n")
    }

    fn pick(&mut self, list: &'static str) -> &'static str {
        let choices: Vec<_> = list.lines().flat_map(|line| line.split(" ¦ ")).collect();
        choices[self.random.usize(..choices.len())]
    }

    fn member(&mut self, letter: char) -> String {
        let json = self.pick(VALUES.iter().find(|it| it.0 == letter).unwrap().1);
        self.values.push(json);
        format!("input.review.v{}", self.values.len() - 1)
    }

    fn fill(&mut self, form: &str, depth: usize) -> String {
        let mut parts = form.split('#');
        let first = parts.next().unwrap().to_owned();
        parts.fold(first, |text, part| text + &self.operand(part.as_bytes()[0].into(), depth) + &part[1..])
    }

    fn operand(&mut self, letter: char, depth: usize) -> String {
        let among =
            |random: &mut fastrand::Rng, letters: &str| random.choice(letters.bytes()).unwrap().into();
        let letter = match self.random.usize(..24) {
            0 => return "input.review.missing".into(),
            1 => 'X',
            2..=4 if depth > 0 && "XNSL".contains(letter) => {
                // Inner variables would clash with outer ones. And OPA remembers calls by value, so after
                // `same(1.0)` its `same(1)` is spelled `1.0`: what spells numbers in other ways stays out.
                let unfit = ["y |", "k |", "k]", "[_]", "units.parse(", "to_number("];
                let term = std::iter::repeat_with(|| self.pick(TERMS))
                    .find(|term| !unfit.iter().any(|part| term.contains(part)));
                return format!("same({})", self.fill(term.unwrap(), depth - 1));
            }
            _ => letter,
        };
        let letter = match letter {
            'X' => among(&mut self.random, "NISAOBE"),
            'L' => among(&mut self.random, "AAOE"),
            _ => letter,
        };
        if letter == 'E' { format!("same(members({}))", self.member('A')) } else { self.member(letter) }
    }
}
