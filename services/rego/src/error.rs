//! Why a template does not load, or an evaluation gives no answer.

/// A place in a template's sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// Which of the `libs`, or `None` for the template's own Rego.
    pub lib: Option<usize>,
    /// From 1.
    pub line: u32,
    /// From 1, in characters.
    pub column: u32,
}

impl Position {
    pub(crate) fn error(self, message: impl Into<String>) -> CompileError {
        CompileError { at: self, message: message.into() }
    }
}

/// Why a template is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}line {}, column {}: {message}", at.lib.map(|lib| format!("libs[{lib}], ")).unwrap_or_default(), at.line, at.column)]
pub struct CompileError {
    /// Where the fault is.
    pub at: Position,
    /// What it is.
    pub message: String,
}

/// Why an evaluation gave no answer. None of these ever holds any of the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    /// The allowance ran out before the limit did. Evaluate again with a larger one.
    #[error("the evaluation needs more than its allowance")]
    NeedsMore,
    /// The caller gave up.
    #[error("the evaluation was cancelled")]
    Cancelled,
    /// The answer depends on a value of a Secret. Evaluate again with none veiled.
    #[error("the evaluation reads a value of a Secret")]
    ReadsSecret,
    /// The answer depends on the Secrets that the inventory lacks. Evaluate again with them.
    #[error("the evaluation needs the inventory's Secrets")]
    NeedsSecrets,
    /// The named bound was reached.
    #[error("the evaluation exceeded its limit on {0}")]
    Exhausted(&'static str),
    /// A rule, a function or an object's key has two values.
    #[error("eval_conflict_error: line {line} gives more than one value for the same rule, call or key")]
    Conflict {
        /// In the template or in one of its libraries.
        line: u32,
    },
    /// Gatekeeper fails the whole request for this, whatever the constraint's action.
    #[error("a violation's msg is not a string")]
    MessageNotString,
}
