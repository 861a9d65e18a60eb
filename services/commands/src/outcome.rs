//! What a decision, or the lack of one, means for a command.

use tonic::Status;
use verdict_proto::Decision;

use crate::terminal::Exit;

/// The denial with which the webhook meets a request that it cannot judge.
pub fn refusal(status: &Status) -> Decision {
    let (code, reason) = match status.code() {
        tonic::Code::InvalidArgument => (400, "BadRequest"),
        _ => (500, "InternalError"),
    };
    Decision { code, reason: reason.to_owned(), message: status.message().to_owned(), ..Decision::default() }
}

/// A denial that no policy's rules gave is an error: it says nothing about the object.
pub fn exit_of(decision: &Decision) -> Exit {
    match decision.code {
        _ if decision.allowed => Exit::Yes,
        400 | 500 => Exit::Error,
        _ => Exit::No,
    }
}
