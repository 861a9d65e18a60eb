//! The commands that a page of the manual shows, and what it says that they print.

/// An `sh` block. Its last command exits with 0, unless a comment says `# exits with N`.
pub struct Step {
    pub heading: String,
    pub script: String,
    /// The lines of the `text` block after it, each of which is part of its output.
    pub shown: Vec<String>,
}

impl Step {
    pub fn check(&self, code: i32, output: &str) -> Result<(), String> {
        let expected =
            self.script.split_once("# exits with ").map_or(0, |(_, rest)| rest[..1].parse().unwrap());
        let missing = self.shown.iter().find(|line| !output.contains(*line));
        if code == expected && missing.is_none() {
            return Ok(());
        }
        Err(format!("{}\nexited with {code}, lacks {missing:?}, and printed:\n{output}", self.script))
    }
}

pub fn steps(page: &str) -> Vec<Step> {
    let (mut steps, mut heading) = (Vec::<Step>::new(), "");
    let mut lines = page.lines();
    let mut follows_script = false;
    while let Some(line) = lines.next() {
        heading = line.strip_prefix("## ").unwrap_or(heading);
        let Some(language) = line.strip_prefix("```") else {
            follows_script &= line.is_empty();
            continue;
        };
        let block: Vec<String> =
            lines.by_ref().take_while(|line| *line != "```").map(str::to_owned).collect();
        let is_script = matches!(language, "sh" | "bash" | "shell" | "console");
        if is_script {
            steps.push(Step { heading: heading.to_owned(), script: block.join("\n"), shown: Vec::new() });
        } else if follows_script && language == "text" {
            steps.last_mut().unwrap().shown = block;
        }
        follows_script = is_script;
    }
    steps
}
