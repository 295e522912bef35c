//! The demo's headings and tables.

pub(super) fn heading(title: &str) {
    println!("\n== {title}\n");
}

pub(super) fn print_table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    rows: &[[String; COLUMNS]],
) {
    let header = header.map(str::to_owned);
    let lines = || std::iter::once(&header).chain(rows);
    let width = |column: usize| lines().map(|row| row[column].len()).max().unwrap_or(0);
    for row in lines() {
        let cells =
            row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column)));
        println!("  {}", cells.collect::<Vec<_>>().join("   ").trim_end());
    }
    println!();
}
