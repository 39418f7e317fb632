//! The line of `.pgpass` that libpq would use for one connection.

use sealcask_manifests::Result;

use crate::{LoginFile, User};

const IN_HOME: &str = ".pgpass";

pub(crate) fn cut_out(user: &User<'_>, wanted: &str) -> Result<Option<LoginFile>> {
    let path = user.path("PGPASSFILE", IN_HOME);
    let (text, wanted) = (user.text(&path)?, fields(wanted));
    let matches = |line: &&str| {
        let fields = fields(line);
        fields.len() > 4 && fields.iter().zip(&wanted).take(4).all(|(field, wanted)| field == "*" || field == wanted)
    };
    let line = text.split(['\n', '\r']).filter(|line| !line.starts_with('#')).find(matches);
    Ok(line.map(|line| LoginFile {
        in_home: IN_HOME,
        content: format!("{line}\n"),
        secrets: vec![fields(line).swap_remove(4)],
    }))
}

/// A backslash makes the next character plain.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.extend(characters.next()),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}
