//! What a bundle holds for the programs in it.

use crate::desk::{Desk, code};

#[test]
fn a_writable_folder_starts_with_the_files_that_the_package_ships() {
    let desk = Desk::new();
    let mut session = desk.connect(&[]);
    let write = "['new', 'seed'].map((name) => fs.appendFileSync(`${__dirname}/cache/${name}.json`, '+'))";
    let read =
        "fs.readdirSync(`${__dirname}/cache`).map((name) => fs.readFileSync(`${__dirname}/cache/${name}`, 'utf8'))";
    code(&mut session, write);
    session.finish().succeeds();
    assert_eq!(code(&mut desk.connect(&[]), read), r#"["+","seed"]"#);
    assert_eq!(code(&mut desk.connect(&["--ephemeral"]), read), r#"["seed"]"#);
}
