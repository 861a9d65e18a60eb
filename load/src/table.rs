//! Markdown tables, printed row by row.

pub fn header(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

pub fn row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}

/// About three significant digits.
pub fn number(value: f64) -> String {
    format!(
        "{value:.*}",
        if value >= 100.0 {
            0
        } else if value >= 10.0 {
            1
        } else {
            2
        }
    )
}

pub fn mebibytes(bytes: u64) -> String {
    number(bytes as f64 / f64::from(1 << 20))
}
