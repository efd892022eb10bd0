//! Pictures, in a form that every provider accepts. One that a provider refused would stay in the
//! history and fail every later request.

use std::io::Cursor;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use context_language::Context;
use image::ImageFormat::{self, Gif, Jpeg, Png, WebP};
use image::{DynamicImage, ImageDecoder, ImageReader};

use crate::conversation::Image;

const MAX_SIDE: u32 = 2000;
/// 5 MB once in base64.
const MAX_BYTES: usize = 3_700_000;

pub fn format_of(bytes: &[u8]) -> Option<ImageFormat> {
    image::guess_format(bytes).ok().filter(|format| matches!(format, Png | Jpeg | Gif | WebP))
}

/// Checks a picture and shrinks it if need be. Also gives its size in words.
pub fn prepare(bytes: &[u8], format: ImageFormat) -> Result<(Image, String)> {
    let picture = decode(bytes, format).context("the image is damaged or too large")?;
    let size = format!("{}x{} image", picture.width(), picture.height());
    let encoded = |format: ImageFormat, bytes: &[u8]| Image {
        media_type: format.to_mime_type().into(),
        base64: BASE64_STANDARD.encode(bytes),
    };
    let too_wide = picture.width().max(picture.height()) > MAX_SIDE;
    // Some services refuse a GIF that moves.
    if !too_wide && bytes.len() <= MAX_BYTES && format != Gif {
        return Ok((encoded(format, bytes), size));
    }
    let picture = if too_wide { picture.thumbnail(MAX_SIDE, MAX_SIDE) } else { picture };
    let size = if too_wide { format!("{size}, shown at {}x{}", picture.width(), picture.height()) } else { size };
    let mut smaller = Vec::new();
    if format != Jpeg {
        picture.write_to(Cursor::new(&mut smaller), Png)?;
        if smaller.len() <= MAX_BYTES {
            return Ok((encoded(Png, &smaller), size));
        }
        smaller.clear();
    }
    picture.into_rgb8().write_to(&mut Cursor::new(&mut smaller), Jpeg)?;
    Ok((encoded(Jpeg, &smaller), size))
}

fn decode(bytes: &[u8], format: ImageFormat) -> image::ImageResult<DynamicImage> {
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}
