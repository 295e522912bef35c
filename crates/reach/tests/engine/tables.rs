//! Tables of expectations, as people save them.

use tenantry_reach::{Cni, Expectations};

use crate::cluster;
use crate::questions::SHOP;

const TABLE: &str =
    "#from\tto\tport\tprotocol\tverdict\na\tsvc/b/web\t80\tTCP\tallow\na\tb/web\t8080\tTCP\tdeny\n";

#[test]
fn every_spelling_of_a_table_checks_the_same_rows() {
    let utf16 = format!("\u{feff}{TABLE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [
        TABLE.into(),
        format!("\u{feff}{}", TABLE.replace('\n', " \r\n")).into_bytes(),
        TABLE.replace('\t', ";").into(),
        TABLE.replace('\t', "   ").replace('#', "").into(),
        utf16,
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let cluster = cluster(Cni::Kubernetes, SHOP);
        let rows = Expectations::read(file.path()).unwrap().check(|from, to| cluster.ask(from, to));
        assert_eq!(
            rows.iter().map(|row| (row.line, row.holds)).collect::<Vec<_>>(),
            [(2, true), (3, false)]
        );
    }
}

#[test]
fn a_table_that_checks_nothing_or_is_misspelt_is_refused() {
    let error = |text: &str| Expectations::parse("t.tsv", text).unwrap_err().to_string();
    assert_eq!(error("# nothing yet\n"), "t.tsv has no rows, so nothing would be checked");
    assert!(
        error(&TABLE.replace("deny", "denied")).starts_with("t.tsv:3: \"denied\" is not a verdict")
    );
    assert!(error(&TABLE.replace("8080", "80800")).starts_with("t.tsv:3: \"80800\" is not a port"));
}

#[test]
fn a_table_past_the_size_limit_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len((tenantry_text::MAX_FILE_MIB << 20) + 1).unwrap();
    let error = Expectations::read(file.path()).unwrap_err().to_string();
    assert!(error.ends_with("larger than the limit of 64 MiB"), "{error}");
}
