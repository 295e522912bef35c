//! Pieces of Markdown.

/// A row of a Markdown table.
pub(super) fn row(cells: &[&str]) -> String {
    let cells: Vec<_> =
        cells.iter().map(|cell| cell.replace('\n', " ").replace('|', r"\|")).collect();
    format!("| {} |\n", cells.join(" | "))
}
