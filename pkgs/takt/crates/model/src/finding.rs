//! What an audit says about one thing.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Pass,
    Fail,
    Unknown,
    NotApplicable,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    pub status: Status,
    pub expected: String,
    /// `None` when the machine does not say.
    pub found: Option<String>,
    /// `None` when there is nothing to mend.
    pub remedy: Option<String>,
}

impl Finding {
    /// Unknown never counts as pass.
    pub fn is_acceptable(&self) -> bool {
        matches!(self.status, Status::Pass | Status::NotApplicable)
    }
}

/// A question for the machine. Answering it gives a [`Finding`].
#[derive(Clone, Debug)]
pub struct Check {
    id: String,
    expected: String,
    remedy: String,
}

/// The answer to a [`Check`], with what was found.
#[derive(Clone, Debug)]
pub enum Answer {
    Right(String),
    Wrong(String),
    NotApplicable(String),
}

impl Answer {
    pub fn of(is_right: bool, found: impl ToString) -> Self {
        if is_right {
            Self::Right(found.to_string())
        } else {
            Self::Wrong(found.to_string())
        }
    }

    /// Right when there is no offender; otherwise names the first few.
    pub fn none_of(offenders: &[impl ToString]) -> Self {
        const NAMED: usize = 8;
        if offenders.is_empty() {
            return Self::Right("none".into());
        }
        let mut names: Vec<_> = offenders
            .iter()
            .take(NAMED)
            .map(ToString::to_string)
            .collect();
        if offenders.len() > NAMED {
            names.push(format!("{} more", offenders.len() - NAMED));
        }
        Self::Wrong(names.join(", "))
    }
}

impl Check {
    pub fn new(id: impl ToString, expected: impl ToString, remedy: impl ToString) -> Self {
        Self {
            id: id.to_string(),
            expected: expected.to_string(),
            remedy: remedy.to_string(),
        }
    }

    /// An error means that the machine does not say, which is unknown and not a failure.
    pub fn answer(self, answer: anyhow::Result<Answer>) -> Finding {
        let (status, found, remedy) = match answer {
            Ok(Answer::Right(found)) => (Status::Pass, Some(found), None),
            Ok(Answer::Wrong(found)) => (Status::Fail, Some(found), Some(self.remedy)),
            Ok(Answer::NotApplicable(why)) => (Status::NotApplicable, Some(why), None),
            Err(error) => {
                let remedy = format!("{error:#}. Audit the live machine as root. {}", self.remedy);
                (Status::Unknown, None, Some(remedy))
            }
        };
        Finding {
            id: self.id,
            status,
            expected: self.expected,
            found,
            remedy,
        }
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let found = self.found.as_deref().unwrap_or("nothing readable");
        let line = format!("{}: expected {}, found {found}", self.id, self.expected);
        out.write_str(&crate::text::printable(&line))
    }
}
