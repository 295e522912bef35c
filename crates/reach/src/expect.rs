//! A table of expected verdicts, for a user's CI.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use tenantry_manifests::Location;

use crate::answer::Answer;
use crate::model::error::{Error, Problem};
use crate::model::verdict::Verdict;
use crate::route::target::{Source, Target};

const COLUMNS: [&str; 5] = ["from", "to", "port", "protocol", "verdict"];

/// Rows of from, to, port, protocol and verdict. Further columns are the user's own.
#[derive(Debug)]
pub struct Expectations(Vec<Expectation>);

#[derive(Debug)]
struct Expectation {
    location: Location,
    from: Source,
    to: Target,
    verdict: Verdict,
}

/// One row, and what came of it. It has either an answer or an error.
#[derive(Debug, Serialize)]
pub struct Checked {
    pub file: Arc<str>,
    pub line: usize,
    pub expected: Verdict,
    pub holds: bool,
    pub answer: Option<Answer>,
    pub error: Option<String>,
}

impl Expectations {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let file = path.display().to_string();
        let unreadable =
            |error| Problem { location: None, message: format!("cannot read {file}: {error}") };
        Self::parse(&file, &tenantry_text::read(path).map_err(unreadable)?)
    }

    /// Cells are separated by tabs, or in a table without tabs by semicolons, commas or spaces.
    pub fn parse(file: &str, text: &str) -> Result<Self, Problem> {
        let file: Arc<str> = file.into();
        let at = |line| Location { file: Arc::clone(&file), line, column: 1 };
        let rows =
            rows(text).map_err(|(line, message)| Problem { location: Some(at(line)), message })?;

        let mut order = [0, 1, 2, 3, 4];
        let mut expectations = Vec::new();
        for (line, cells) in rows {
            if let Some(named) = header(&cells) {
                order = named;
            } else if cells.iter().any(|cell| !cell.is_empty()) && !cells[0].starts_with('#') {
                let row = expectation(
                    at(line),
                    order.map(|column| cells.get(column).map(String::as_str)),
                );
                expectations
                    .push(row.map_err(|message| Problem { location: Some(at(line)), message })?);
            }
        }
        if expectations.is_empty() {
            return Err(Problem {
                location: None,
                message: format!("{file} has no rows, so nothing would be checked"),
            });
        }
        Ok(Self(expectations))
    }

    pub fn check(&self, ask: impl Fn(&Source, &Target) -> Result<Answer, Error>) -> Vec<Checked> {
        let check = |row: &Expectation| {
            let answer = ask(&row.from, &row.to);
            Checked {
                file: Arc::clone(&row.location.file),
                line: row.location.line,
                expected: row.verdict,
                holds: answer.as_ref().is_ok_and(|answer| answer.verdict == row.verdict),
                error: answer.as_ref().err().map(ToString::to_string),
                answer: answer.ok(),
            }
        };
        self.0.iter().map(check).collect()
    }
}

type Row = (usize, Vec<String>);

/// Line by line, so that a stray quote in one row's remark cannot swallow the rows below it.
fn rows(text: &str) -> Result<Vec<Row>, (usize, String)> {
    let read = |(number, line): (usize, &str)| {
        let splits = |&delimiter: &u8| {
            line.bytes().filter(|&byte| byte == delimiter).count() >= COLUMNS.len() - 1
        };
        let Some(delimiter) = b"\t;,".iter().copied().find(splits) else {
            return Ok((number, line.split_whitespace().map(str::to_owned).collect()));
        };
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .from_reader(line.as_bytes());
        let record =
            reader.records().next().transpose().map_err(|error| (number, error.to_string()))?;
        Ok((number, record.iter().flatten().map(|cell| cell.trim().to_owned()).collect()))
    };
    (1..).zip(text.lines()).map(read).collect()
}

/// Where the five columns are, if this row names them all.
fn header(cells: &[String]) -> Option<[usize; 5]> {
    let names: Vec<_> = cells
        .iter()
        .skip_while(|cell| *cell == "#")
        .map(|cell| cell.trim_start_matches(['#', ' ']))
        .collect();
    let place = |column| names.iter().position(|name| name.eq_ignore_ascii_case(column));
    // A comment may well mention the five words; a header has a cell for each and begins with one.
    let places: Vec<_> = COLUMNS.into_iter().map(place).collect::<Option<_>>()?;
    let is_prose = cells[0].starts_with('#') && !places.contains(&0);
    places.try_into().ok().filter(|_| !is_prose)
}

fn expectation(location: Location, cells: [Option<&str>; 5]) -> Result<Expectation, String> {
    let cells = if cells[1] == Some("") { [None; 5] } else { cells };
    let [Some(from), Some(to), Some(port), Some(protocol), Some(verdict)] = cells else {
        return Err(format!(
            "a row needs five cells ({}); start a comment with #",
            COLUMNS.join(", ")
        ));
    };
    let is_blank = |cell| matches!(cell, "" | "-");
    let mut target: Target = to.parse()?;
    match (is_blank(port), is_blank(protocol)) {
        (false, true) => target = target.with_port(port.parse()?)?,
        (false, false) => target = target.with_port(format!("{port}/{protocol}").parse()?)?,
        (true, false) if !protocol.eq_ignore_ascii_case("TCP") => {
            return Err(format!("{protocol} needs a port"));
        }
        (true, _) => {}
    }
    let unknown = |_| format!("{verdict:?} is not a verdict: use allow, deny or depends");
    let verdict = verdict.parse().map_err(unknown)?;
    Ok(Expectation { location, from: from.parse()?, to: target, verdict })
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: expected {}, ", self.file, self.line, self.expected)?;
        match &self.answer {
            Some(answer) => write!(f, "got {answer}"),
            None => writeln!(f, "but {}", self.error.as_deref().unwrap_or_default()),
        }
    }
}
