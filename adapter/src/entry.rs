//! The path of a webhook entry. It names the entry's policies and its failure policy, so that an adapter
//! which has never had a Plan still fails in the right way.

use std::time::Duration;

/// What the API server allows when `?timeout=` is missing, and at most.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TIMEOUT: Duration = Duration::from_secs(30);
/// The API server rounds its time left up to whole seconds, and the answer must travel back.
const TIMEOUT_MARGIN: Duration = Duration::from_millis(1100);

/// What happens when no decision is reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// The request is denied.
    Closed,
    /// The request is allowed.
    Open,
    /// The request is allowed only if the service cannot be reached.
    Recovery,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry<'a> {
    /// Empty for all policies.
    pub id: &'a str,
    pub failure: Failure,
}

impl<'a> Entry<'a> {
    /// Any path that no Plan could have given means every policy, failing closed.
    pub fn from_path(path: &'a str) -> Self {
        let mut parts = path.rsplit('/');
        let (id, word, root) = (parts.next().unwrap_or_default(), parts.next(), parts.next());
        let is_id = id.len() == 16 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let failure = [Failure::Closed, Failure::Open, Failure::Recovery]
            .into_iter()
            .find(|failure| word == Some(failure.word()));
        match failure.filter(|_| is_id && root == Some("validate")) {
            Some(failure) => Self { id, failure },
            None => Self { id: "", failure: Failure::Closed },
        }
    }

    pub fn path(self) -> String {
        format!("/validate/{}/{}", self.failure.word(), self.id)
    }
}

impl Failure {
    fn word(self) -> &'static str {
        match self {
            Self::Closed => "fail",
            Self::Open => "ignore",
            Self::Recovery => "recovery",
        }
    }
}

/// How long the adapter may take, given the query of the API server's request.
pub fn time_allowed(query: Option<&str>) -> Duration {
    let given = query.unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("timeout="));
    let nanos = given
        .and_then(verdict_value::parse_duration)
        .and_then(|nanos| u64::try_from(nanos).ok())
        .filter(|&nanos| nanos > 0);
    let timeout = nanos.map_or(DEFAULT_TIMEOUT, Duration::from_nanos).min(MAX_TIMEOUT);
    timeout.saturating_sub(TIMEOUT_MARGIN).max(timeout / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_path_means_every_policy_failing_closed() {
        let open = Entry { id: "0123456789abcdef", failure: Failure::Open };
        assert_eq!(Entry::from_path(&format!("/base{}", open.path())), open);
        for path in [
            "/validate",
            "/",
            "/validate/ignore",
            "/validate/ignore/",
            "/validate/ignore/x",
            "/ignore/0123456789abcdef",
        ] {
            assert_eq!(Entry::from_path(path), Entry { id: "", failure: Failure::Closed }, "{path}");
        }
    }

    #[test]
    fn answers_before_the_api_servers_real_deadline() {
        for (query, millis) in [
            (Some("timeout=10s"), 8900),
            (Some("a=b&timeout=1s"), 500),
            (Some("timeout=1h"), 28_900),
            (Some("timeout=-1s"), 8900),
            (None, 8900),
        ] {
            assert_eq!(time_allowed(query).as_millis(), millis, "{query:?}");
        }
    }
}
