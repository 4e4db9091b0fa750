//! Reads and writes PNG and JPEG files, keeping their depth, alpha and colour profile.

use std::io::Cursor;
use std::path::Path;

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{DynamicImage, ImageDecoder, ImageEncoder, ImageFormat, ImageReader};

use crate::Result;

const JPEG_QUALITY: u8 = 92;

pub struct Photo {
    pub pixels: DynamicImage,
    profile: Option<Vec<u8>>,
}

impl Photo {
    pub fn read(path: &Path) -> Result<Self> {
        let photo = std::fs::read(path).map_err(Into::into).and_then(|bytes| Self::decode(&bytes));
        photo.map_err(|cause| format!("cannot read {}: {cause}", path.display()).into())
    }

    /// Turns the picture upright if its EXIF data says how.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?;
        if !matches!(reader.format(), Some(ImageFormat::Png | ImageFormat::Jpeg)) {
            return Err("it is neither a PNG nor a JPEG".into());
        }
        let mut decoder = reader.into_decoder()?;
        // A few bytes of header can claim any size.
        if Vec::<u8>::new().try_reserve_exact(decoder.total_bytes().try_into()?).is_err() {
            let (width, height) = decoder.dimensions();
            return Err(format!("{width} x {height} pixels do not fit in memory").into());
        }
        let orientation = decoder.orientation()?;
        let profile = decoder.icc_profile()?;
        let mut pixels = DynamicImage::from_decoder(decoder)?;
        pixels.apply_orientation(orientation);
        // A CMYK photo has become RGB, which its profile does not describe.
        Ok(Self { pixels, profile: profile.filter(|profile| profile.get(16..20) != Some(b"CMYK")) })
    }

    /// The format that the name of a file asks for, if it can hold this photo.
    pub fn format_for(&self, path: &Path) -> Result<ImageFormat> {
        let cause = match ImageFormat::from_path(path) {
            Ok(ImageFormat::Jpeg) if self.pixels.color().has_alpha() => "JPEG cannot keep the photo's alpha; use .png",
            Ok(format @ (ImageFormat::Png | ImageFormat::Jpeg)) => return Ok(format),
            _ => "its name must end in .png, .jpg or .jpeg",
        };
        Err(format!("cannot write {}: {cause}", path.display()).into())
    }

    /// Encodes all of the photo before it touches the file.
    pub fn write(&self, path: &Path) -> Result<()> {
        let mut bytes = Vec::new();
        let encoded = match self.format_for(path)? {
            ImageFormat::Jpeg => self.encode(JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY)),
            _ => self.encode(PngEncoder::new(&mut bytes)),
        };
        let written = encoded.and_then(|()| Ok(std::fs::write(path, bytes)?));
        written.map_err(|cause| format!("cannot write {}: {cause}", path.display()).into())
    }

    fn encode(&self, mut encoder: impl ImageEncoder) -> Result<()> {
        if let Some(profile) = &self.profile {
            encoder.set_icc_profile(profile.clone())?;
        }
        Ok(self.pixels.write_with_encoder(encoder)?)
    }
}
