//! Makes other systems' error texts safe to log or show.

use std::error::Error;

const MAX_EXCERPT_CHARS: usize = 300;

/// An error and its causes on one line. HTTP clients keep the useful part in the last cause.
pub fn with_causes(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// The start of a server's message, on one line. Error pages often quote the request, so secrets
/// are replaced first: cutting first could leave half of one.
pub fn excerpt<'a>(message: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let message = redact_secrets(message, secrets).trim().replace(char::is_control, " ");
    message.chars().take(MAX_EXCERPT_CHARS).collect()
}

/// Replaces each of the secrets with `***`.
pub fn redact_secrets<'a>(text: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    let secrets = secrets.into_iter().filter(|secret| !secret.is_empty());
    secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
}

/// Replaces the user and password of any URL in a text with `***`.
pub fn redact_userinfo(text: &str) -> String {
    let redact_line = |line: &str| match (line.find("://"), line.rfind('@')) {
        (Some(scheme), Some(at)) if scheme < at => {
            format!("{}://***{}", &line[..scheme], &line[at..])
        }
        _ => line.to_owned(),
    };
    text.split_inclusive('\n').map(redact_line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn userinfo_is_blanked_in_foreign_text() {
        assert_eq!(
            redact_userinfo("unexpected 'http://u:a@b/c@host/x'\nmail a@b http://h\n"),
            "unexpected 'http://***@host/x'\nmail a@b http://h\n"
        );
    }
}
