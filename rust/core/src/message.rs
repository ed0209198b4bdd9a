//! Error and notice text in which the names of parameters are data.
//!
//! Python shows a parameter as a keyword argument, and the command line shows it as an option.
//! Neither has to search the text, which may quote the user's input.

use std::fmt::{self, Display};

/// A reference to a parameter of the Python API, with the value that the message recommends or
/// rejects, if any.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub name: &'static str,
    pub value: Option<String>,
}

impl Parameter {
    /// Displays as `` `name` ``.
    pub fn new(name: &'static str) -> Self {
        Self { name, value: None }
    }

    /// Displays as `name="value"`.
    pub fn with_value(name: &'static str, value: impl Into<String>) -> Self {
        Self { name, value: Some(value.into()) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Segment {
    Text(String),
    Parameter(Parameter),
}

/// A sequence of literal text and parameter references. Build one with [`message!`](crate::message!),
/// or convert a string that names no parameter.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub segments: Vec<Segment>,
}

impl Message {
    pub fn push(&mut self, part: impl Into<Self>) {
        self.segments.extend(part.into().segments);
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self { segments: vec![Segment::Text(text)] }
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Parameter> for Message {
    fn from(parameter: Parameter) -> Self {
        Self { segments: vec![Segment::Parameter(parameter)] }
    }
}

impl Display for Message {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.segments.iter().try_for_each(|segment| match segment {
            Segment::Text(text) => formatter.write_str(text),
            Segment::Parameter(Parameter { name, value: None }) => write!(formatter, "`{name}`"),
            Segment::Parameter(Parameter { name, value: Some(value) }) => {
                write!(formatter, "{name}={value:?}")
            }
        })
    }
}

/// Concatenates its arguments into a [`Message`]. A string literal is a format string that can
/// capture variables. Any other argument is a [`Parameter`], a string, a message or an error.
///
/// `message!["the table needs {size} MB; raise ", Parameter::new("memory")]`
#[macro_export]
macro_rules! message {
    (@push $message:ident $(,)?) => {};
    (@push $message:ident, $text:literal $(, $($rest:tt)*)?) => {
        $message.push(::std::fmt::format(format_args!($text)));
        $crate::message!(@push $message $(, $($rest)*)?);
    };
    (@push $message:ident, $part:expr $(, $($rest:tt)*)?) => {
        $message.push($part);
        $crate::message!(@push $message $(, $($rest)*)?);
    };
    ($($parts:tt)+) => {{
        let mut message = $crate::Message::default();
        $crate::message!(@push message, $($parts)+);
        message
    }};
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    #[test]
    fn wrapping_an_error_keeps_its_parameters() {
        let (size, skip) = (3, Parameter::with_value("errors", "skip"));
        let error = Error::invalid(message!["{size} MB; raise ", Parameter::new("memory")]);
        let wrapped = message!["a.txt: ", error, " or pass ", skip.clone()];
        assert_eq!(wrapped.to_string(), r#"a.txt: 3 MB; raise `memory` or pass errors="skip""#);
        assert!(wrapped.segments.contains(&Segment::Parameter(Parameter::new("memory"))));
        assert_eq!(wrapped.segments.last(), Some(&Segment::Parameter(skip)));
    }
}
