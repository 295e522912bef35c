//! Evaluating with facts missing.
//!
//! The rules are written as if everything were known. When one needs a fact that the input lacks,
//! it asks, and [`explore`] runs it once for every answer. A verdict is sure only if all runs
//! agree, and the questions that tell them apart are what it depends on.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

/// Beyond this the verdict is `depends`, so that no input can make the search explode.
const MAX_CASES: usize = 512;
/// How many answers to one question are spelt out.
const MAX_ANSWERS: usize = 4;

#[derive(Clone, Debug)]
struct Choice {
    question: String,
    answers: Arc<[String]>,
    chosen: usize,
}

/// The answers given in one run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Assumptions {
    choices: Vec<Choice>,
    /// The address that was chosen for the peer of each direction, which every CIDR asks for.
    pub addresses: [Option<IpAddr>; 2],
}

impl Assumptions {
    /// The index of the answer that holds in this run. Answers are worded to follow "blocked".
    pub(crate) fn choose(&mut self, question: String, answers: impl Into<Arc<[String]>>) -> usize {
        if let Some(choice) = self.find(&question) {
            return choice.chosen;
        }
        self.choices.push(Choice { question, answers: answers.into(), chosen: 0 });
        0
    }

    pub(crate) fn whether(&mut self, fact: &str) -> bool {
        static ANSWERS: LazyLock<Arc<[String]>> =
            LazyLock::new(|| ["if so", "if not"].map(str::to_owned).into());
        self.choose(format!("whether {fact}"), Arc::clone(&ANSWERS)) == 0
    }

    fn find(&self, question: &str) -> Option<&Choice> {
        self.choices.iter().find(|choice| choice.question == question)
    }

    /// Moves to the next run, depth first. False after the last.
    fn advance(&mut self) -> bool {
        self.addresses = [None; 2];
        while let Some(mut choice) = self.choices.pop() {
            choice.chosen += 1;
            if choice.chosen < choice.answers.len() {
                self.choices.push(choice);
                return true;
            }
        }
        false
    }

    /// The one question that both runs asked and answered differently, if there is just one.
    fn only_difference(&self, other: &Self) -> Option<&Choice> {
        let mut differing = self.choices.iter().filter(|choice| {
            other.find(&choice.question).is_some_and(|theirs| theirs.chosen != choice.chosen)
        });
        differing.next().filter(|_| differing.next().is_none())
    }
}

/// The outcome of every run. There is at least one.
#[derive(Debug)]
pub(crate) struct Cases<T> {
    runs: Vec<(Assumptions, T)>,
    /// False if there were too many to try them all.
    pub complete: bool,
}

pub(crate) fn explore<T>(mut judge: impl FnMut(&mut Assumptions) -> T) -> Cases<T> {
    let (mut runs, mut assumed) = (Vec::new(), Assumptions::default());
    loop {
        let outcome = judge(&mut assumed);
        runs.push((assumed.clone(), outcome));
        let complete = !assumed.advance();
        if complete || runs.len() == MAX_CASES {
            return Cases { runs, complete };
        }
    }
}

impl<T> Cases<T> {
    pub(crate) fn outcomes(&self) -> impl Iterator<Item = &T> {
        self.runs.iter().map(|(_, outcome)| outcome)
    }

    /// What was assumed in the first run with such an outcome.
    pub(crate) fn assumed_when(&self, wanted: impl Fn(&T) -> bool) -> Option<Assumptions> {
        self.runs.iter().find(|(_, outcome)| wanted(outcome)).map(|(assumed, _)| assumed.clone())
    }

    /// The questions whose answer alone turns a run for the worse, with the answers that do.
    pub(crate) fn depends_on(&self, is_worse: impl Fn(&T, &T) -> bool) -> Vec<String> {
        if !self.complete {
            return vec!["more facts outside the input than can be tried".to_owned()];
        }
        let mut deciding: Vec<(&str, Vec<&str>)> = Vec::new();
        for (assumed, outcome) in &self.runs {
            let better = self.runs.iter().filter(|(_, other)| is_worse(outcome, other));
            for choice in better.filter_map(|(other, _)| assumed.only_difference(other)) {
                let answer = choice.answers[choice.chosen].as_str();
                match deciding.iter_mut().find(|(question, _)| *question == choice.question) {
                    Some((_, answers)) if answers.contains(&answer) => {}
                    Some((_, answers)) => answers.push(answer),
                    None => deciding.push((&choice.question, vec![answer])),
                }
            }
        }
        let word = |(question, answers): &(&str, Vec<&str>)| {
            let more = answers.len().saturating_sub(MAX_ANSWERS);
            let shown = answers[..answers.len() - more].join(" or ");
            let more =
                if more == 0 { String::new() } else { format!(", and in {more} more cases") };
            format!("{question} (blocked {shown}{more})")
        };
        deciding.iter().map(word).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_questions_that_matter_are_named() {
        let cases = explore(|assumed| {
            assumed.whether("it rains");
            assumed.whether("the door is open") || assumed.whether("there is a key")
        });
        assert_eq!(cases.outcomes().count(), 6);
        assert_eq!(
            cases.depends_on(|one, other| !one && *other),
            [
                "whether the door is open (blocked if not)",
                "whether there is a key (blocked if not)"
            ]
        );
    }

    #[test]
    fn the_search_gives_up_and_says_so() {
        let cases = explore(|assumed| (0..40).filter(|n| assumed.whether(&n.to_string())).count());
        assert!(!cases.complete);
    }
}
