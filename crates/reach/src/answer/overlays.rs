//! One answer from those of several overlays or clusters.

use crate::answer::Answer;
use crate::model::error::Error;
use crate::model::lists::some_of;
use crate::model::verdict::Verdict;

impl Answer {
    /// The answer that all overlays agree on, else `depends`. One that lacks an end of the
    /// question is not what was meant.
    pub fn across(answers: Vec<(&str, Result<Self, Error>)>) -> Result<Self, Error> {
        let none = || Error::Unanswerable("the input is empty".to_owned());
        if answers.len() == 1 || answers.iter().all(|(_, answer)| answer.is_err()) {
            return answers.into_iter().next().ok_or_else(none)?.1;
        }
        let answers: Vec<_> =
            answers.into_iter().filter_map(|(name, answer)| Some((name, answer.ok()?))).collect();
        let with = |verdict| {
            let names: Vec<_> = answers
                .iter()
                .filter(|(_, answer)| answer.verdict == verdict)
                .map(|(name, _)| name)
                .collect();
            (!names.is_empty()).then(|| format!("{verdict} in {}", some_of(&names, names.len())))
        };
        let verdicts: Vec<_> = [Verdict::Allow, Verdict::Depends, Verdict::Deny]
            .into_iter()
            .filter_map(with)
            .collect();
        let (name, mut worst) =
            answers.into_iter().rev().max_by_key(|(_, answer)| answer.verdict).ok_or_else(none)?;
        worst
            .notes
            .push(format!("the verdict is {}; the hops are those of {name}", verdicts.join("; ")));
        if verdicts.len() > 1 {
            worst.verdict = Verdict::Depends;
            worst.blocked_by.clear();
            worst.depends_on.insert(
                0,
                format!(
                    "which overlay or cluster is meant ({}); name one with --overlay",
                    verdicts.join("; ")
                ),
            );
        }
        Ok(worst)
    }
}
