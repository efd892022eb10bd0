//! Notebooks and PDFs.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

/// A notebook of eight cells, laid out as Jupyter saves it.
fn notebook() -> String {
    let mut plot = Vec::new();
    image::RgbImage::new(40, 30).write_to(&mut std::io::Cursor::new(&mut plot), image::ImageFormat::Png).unwrap();
    let outputs = [
        json!({ "output_type": "stream", "name": "stdout", "text": ["mean 4.5\n", "año\n"] }),
        json!({ "output_type": "display_data", "metadata": {}, "data": { "image/png": BASE64_STANDARD.encode(&plot) + "\n", "text/plain": ["<Figure>"] } }),
        json!({ "output_type": "error", "ename": "KeyError", "evalue": "'sku'", "traceback": ["\u{1b}[0;31mKeyError\u{1b}[0m: 'sku'"] }),
    ];
    let code = |number: usize| json!({ "cell_type": "code", "execution_count": number, "id": format!("c{number}"), "metadata": { "tags": ["keep"] }, "outputs": [outputs[number % 3]], "source": ["import os\n", format!("step({number})")] });
    let picture = format!("![logo](data:image/png;base64,{})", BASE64_STANDARD.encode(&plot));
    let title = json!({ "cell_type": "markdown", "id": "title", "metadata": {}, "source": ["# Sales\n", picture] });
    let cells: Vec<_> = [title].into_iter().chain((1..8).map(code)).collect();
    as_jupyter_saves(&json!({ "cells": cells, "metadata": { "scale": 1.5 }, "nbformat": 4, "nbformat_minor": 5 }))
}

fn as_jupyter_saves(notebook: &Value) -> String {
    let mut bytes = Vec::new();
    let formatter = serde_json::ser::PrettyFormatter::with_indent(b" ");
    serde::Serialize::serialize(notebook, &mut serde_json::Serializer::with_formatter(&mut bytes, formatter)).unwrap();
    String::from_utf8(bytes).unwrap() + "\n"
}

/// A PDF with a page for each of these drawings.
pub fn pdf(pages: &[&str]) -> Vec<u8> {
    let kids: String = (0..pages.len()).map(|index| format!("{} 0 R ", 4 + index * 2)).collect();
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Count {} /Kids [{kids}] >>", pages.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>".into(),
    ];
    for drawing in pages {
        let resources = "/MediaBox [0 0 600 800] /Resources << /Font << /F 3 0 R >> >>";
        objects.push(format!("<< /Type /Page /Parent 2 0 R {resources} /Contents {} 0 R >>", objects.len() + 2));
        let content = format!("BT /F 12 Tf 50 700 Td {drawing} ET");
        objects.push(format!("<< /Length {} >>\nstream\n{content}\nendstream", content.len()));
    }
    let mut file = "%PDF-1.4\n".to_owned();
    let mut table = format!("xref\n0 {}\n0000000000 65535 f \n", objects.len() + 1);
    for (number, object) in (1..).zip(&objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!("{file}{table}trailer\n<< /Size {} /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n", objects.len() + 1, file.len())
        .into()
}

#[test]
fn a_notebook_is_read_as_cells_text_and_pictures() {
    let world = World::new();
    let part = call("Read", json!({ "file_path": "sales.ipynb", "offset": 3, "limit": 1 }));
    let service = Service::claude([reply([read("sales.ipynb"), part]), say("Done.")]);
    world.file("sales.ipynb", notebook()).task(&service, &[]).succeeded();
    let [whole, part] = service.results().try_into().unwrap();
    whole.says("[cell 1, markdown, id title]\n# Sales").says("[cell 8, code, id c7]\nimport os\nstep(7)");
    whole
        .says("[stdout]\nmean 4.5\naño")
        .says("[error]\nKeyError: 'sku'")
        .says("[picture 3: 40x30 image]")
        .lacks("iVBOR");
    assert_eq!(service.request(1).count("iVBOR"), 3);
    part.says("step(2)").lacks("step(1)").says("Continue with offset 4");
}

#[test]
fn a_notebook_edit_changes_one_cell_and_no_other_byte() {
    let change = |mut arguments: Value| {
        arguments["notebook_path"] = "sales.ipynb".into();
        call("NotebookEdit", arguments)
    };
    for ending in ["\n", "\r\n"] {
        let world = World::new();
        let [unread, _, replaced, inserted, deleted, missing, lossy] =
            world.file("sales.ipynb", notebook().replace('\n', ending)).calls([
                change(json!({ "cell_id": "c1", "new_source": "x" })),
                read("sales.ipynb"),
                change(json!({ "cell_id": "c1", "new_source": "a = 1\nb = \"ñ\"" })),
                change(
                    json!({ "cell_id": "c7", "new_source": "Notes", "cell_type": "markdown", "edit_mode": "insert" }),
                ),
                change(json!({ "cell_id": "c2", "edit_mode": "delete" })),
                change(json!({ "cell_id": "c2", "new_source": "x" })),
                change(json!({ "cell_id": "title", "new_source": "![logo](data:image/png;base64,[base64 left out])" })),
            ]);
        unread.fails("Read it first");
        replaced.says("Replaced cell 2");
        deleted.says("Deleted cell 3");
        missing.fails("no cell has the id c2");
        lossy.fails("would lose the data");
        let id = inserted.text.rsplit(' ').next().unwrap().trim_end_matches('.');
        let mut expected: Value = serde_json::from_str(&notebook()).unwrap();
        let cells = expected["cells"].as_array_mut().unwrap();
        cells[1]["source"] = json!(["a = 1\n", "b = \"ñ\""]);
        cells[1]["outputs"] = json!([]);
        cells[1]["execution_count"] = Value::Null;
        cells.push(json!({ "cell_type": "markdown", "id": id, "metadata": {}, "source": ["Notes"] }));
        cells.remove(2);
        assert_eq!(world.text("sales.ipynb"), as_jupyter_saves(&expected).replace('\n', ending));
    }
}

#[test]
fn a_rule_against_edits_covers_notebooks() {
    let world = World::new();
    let delete = call("NotebookEdit", json!({ "notebook_path": "a.ipynb", "cell_id": "c1", "edit_mode": "delete" }));
    let [_, refused] =
        world.file("a.ipynb", notebook()).attempt(&["--disallowedTools", "Edit(*.ipynb)"], [read("a.ipynb"), delete]);
    refused.fails("rules forbid");
    assert_eq!(world.text("a.ipynb"), notebook());
}

#[test]
fn a_pdf_is_read_as_text_by_page() {
    let world = World::new();
    let first = r"[(Inv) 20 (oice) -300 (Gr\366\337e)] TJ 0 -14 Td (Total) Tj 200 0 Td (12.50) Tj";
    world.file("a.pdf", pdf(&[first, "2 Tr (Outlined) Tj", ""])).file("cut.pdf", "%PDF-1.4\nnothing more");
    let pages = |pages: Value| call("Read", json!({ "file_path": "a.pdf", "pages": pages }));
    let [whole, second, beyond, damaged] =
        world.calls([read("a.pdf"), pages(json!(2)), pages(json!("7-9")), read("cut.pdf")]);
    whole
        .says("[page 1 of 3]\nInvoice Größe\nTotal\t12.50\n[page 2 of 3]")
        .says("[page 3 of 3]\n[This page has no text");
    assert_eq!(second.text.trim_end(), "[page 2 of 3]\nOutlined");
    beyond.fails("The last is page 3");
    damaged.fails("Cannot read cut.pdf: It is damaged");
}
