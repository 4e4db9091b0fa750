//! The example from its arguments to its files, on the target that the environment names.

use std::path::Path;

use image::codecs::jpeg::JpegEncoder;
use image::{ColorType, GrayImage, ImageEncoder, Luma, LumaA, RgbImage, Rgba, RgbaImage};

use super::*;

/// A folder that is removed at the end of the test.
struct Folder(PathBuf);

impl Folder {
    fn new(test: &str) -> Self {
        let path = std::env::temp_dir().join(format!("kallitype-enhance-{}-{test}", std::process::id()));
        std::fs::create_dir_all(&path).unwrap();
        Self(path)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        std::fs::remove_dir_all(&self.0).unwrap();
    }
}

fn command(input: &Path, output: &Path) -> Result<DynamicImage> {
    run(&parse(vec![input.into(), output.into()])?)?;
    Ok(image::open(output)?)
}

/// The mean difference between neighbouring samples of a row.
fn detail(image: &RgbImage) -> f64 {
    image.windows(4).map(|near| f64::from(near[0].abs_diff(near[3]))).sum::<f64>() / image.len() as f64
}

#[test]
fn the_sample_gains_detail_and_keeps_its_brightness() -> Result<()> {
    let before = Photo::decode(SAMPLE)?.pixels.into_rgb8();
    let mut after = before.clone();
    enhance(&mut after, &Target::from_environment()?)?;
    let brightness = |image: &RgbImage| image.iter().map(|sample| f64::from(*sample)).sum::<f64>() / image.len() as f64;
    assert!((1.3..2.0).contains(&(detail(&after) / detail(&before))), "{} {}", detail(&after), detail(&before));
    assert!((brightness(&after) - brightness(&before)).abs() < 5.0);
    Ok(())
}

#[test]
fn the_schedule_agrees_with_a_plain_one_at_any_size() -> Result<()> {
    let filter = Filter::<u8>::new(4)?;
    let target = Target::from_environment()?;
    let fast = filter.pipeline.compile(&Schedule::auto(&filter.pipeline, &target, [131, 75, 4])?, &target)?;
    let mut each_in_full = Schedule::new(&filter.pipeline);
    for func in filter.pipeline.funcs() {
        each_in_full.of(&func).compute_root();
    }
    let plain = filter.pipeline.compile(&each_in_full, &Target::host())?;
    for (width, height) in [(1, 1), (3, 70), (67, 2), (131, 75)] {
        let photo = RgbaImage::from_fn(width, height, |x, y| Rgba([x * 3, x * y, y * 5, x + y].map(|v| v as u8)));
        let size = [width as usize, height as usize, 4];
        let got: RgbaImage = fast.bind(&filter.photo, &photo).run(size)?;
        let expected: RgbaImage = plain.bind(&filter.photo, &photo).run(size)?;
        assert!(got.iter().zip(expected.iter()).all(|(a, b)| a.abs_diff(*b) <= 1), "{width} x {height}");
        assert!(got.pixels().zip(photo.pixels()).all(|(new, old)| new[3] == old[3]), "alpha changed");
    }
    Ok(())
}

#[test]
fn one_deep_grey_pixel_with_alpha_keeps_its_format() -> Result<()> {
    let folder = Folder::new("deep");
    let input = folder.0.join("in.png");
    let output = folder.0.join("out.png");
    ImageBuffer::from_pixel(1, 1, LumaA([37449u16, 12345])).save(&input)?;
    let result = command(&input, &output)?;
    assert_eq!(result.color(), ColorType::La16);
    let LumaA([grey, alpha]) = result.into_luma_alpha16()[(0, 0)];
    assert!(grey.abs_diff(37449) < 64 && alpha == 12345, "{grey} {alpha}");
    Ok(())
}

#[test]
fn a_sideways_jpeg_is_turned_upright() -> Result<()> {
    let turned_clockwise = b"MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let mut bytes = Vec::new();
    let mut encoder = JpegEncoder::new(&mut bytes);
    encoder.set_exif_metadata(turned_clockwise.into())?;
    GrayImage::from_fn(32, 16, |x, _| Luma([if x < 16 { 255 } else { 0 }])).write_with_encoder(encoder)?;
    let upright = Photo::decode(&bytes)?.pixels.into_luma8();
    assert_eq!((upright.dimensions(), upright[(8, 4)][0] > 200, upright[(8, 28)][0] < 50), ((16, 32), true, true));
    Ok(())
}

#[test]
fn bad_files_are_named_and_nothing_is_overwritten() -> Result<()> {
    let folder = Folder::new("bad");
    let path = |name: &str| folder.0.join(name);
    std::fs::write(path("text.png"), "not a picture")?;
    std::fs::write(path("short.png"), &SAMPLE[..1000])?;
    std::fs::write(path("kept.jpg"), "earlier")?;
    RgbaImage::new(2, 2).save(path("alpha.png"))?;
    for (input, output, cause) in [
        ("missing.png", "kept.jpg", "missing.png: No such file"),
        ("text.png", "kept.jpg", "text.png: it is neither a PNG nor a JPEG"),
        ("short.png", "kept.jpg", "cannot read"),
        ("alpha.png", "kept.jpg", "kept.jpg: JPEG cannot keep the photo's alpha"),
        ("alpha.png", "out.gif", "must end in .png"),
    ] {
        let error = command(&path(input), &path(output)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(std::fs::read_to_string(path("kept.jpg"))?, "earlier");
    Ok(())
}

#[test]
fn arguments_are_checked() -> Result<()> {
    let parsed = |line: &str| parse(line.split(' ').map(Into::into).collect());
    let options = parsed("--target host-cuda in.jpg")?;
    assert_eq!((options.input, options.output), (Some("in.jpg".into()), "enhanced.png".into()));
    assert!(options.target.has("cuda"));
    for (line, cause) in [("--target", "needs a value"), ("--target=hots", "\"hots\""), ("a b c", "expect \"c\"")] {
        assert!(parsed(line).is_err_and(|error| error.to_string().contains(cause)), "{line}");
    }
    Ok(())
}
