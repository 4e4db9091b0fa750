//! Brings out the detail in a photo: `cargo run --release --example enhance`.
//!
//! The sample, `coffee.png`, is by Rachel Michetti, courtesy of Pikolo Espresso Bar, and is in the public domain (CC0).

mod filter;
mod photo;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use filter::Filter;
use image::{DynamicImage, ImageBuffer, Pixel};
use kallitype::{Element, Schedule, Target};
use photo::Photo;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const SAMPLE: &[u8] = include_bytes!("coffee.png");

const USAGE: &str = "\
usage: enhance [INPUT [OUTPUT]] [--target TARGET]

  INPUT    a PNG or JPEG; by default a sample photo
  OUTPUT   a name that ends in .png, .jpg or .jpeg; by default enhanced.png
  TARGET   such as host-cuda, host-opencl or host-vulkan; by default HL_JIT_TARGET, or else host";

struct Options {
    input: Option<PathBuf>,
    output: PathBuf,
    target: Target,
}

struct Times {
    compile: Duration,
    /// Includes starting threads and devices.
    first_run: Duration,
    run: Duration,
}

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let asks_for_help = args.iter().any(|arg| arg == "--help" || arg == "-h");
    match if asks_for_help { Ok(USAGE.into()) } else { parse(args).and_then(|options| run(&options)) } {
        Ok(report) => println!("{report}"),
        Err(cause) => {
            eprintln!("enhance: {cause}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

fn parse(args: Vec<OsString>) -> Result<Options> {
    let mut args = args.into_iter();
    let mut paths = Vec::new();
    let mut target = None;
    while let Some(arg) = args.next() {
        let text = arg.to_string_lossy();
        if let Some(name) = text.strip_prefix("--target=") {
            target = Some(name.parse()?);
        } else if text == "--target" {
            target = Some(args.next().ok_or("--target needs a value, such as host-cuda")?.to_string_lossy().parse()?);
        } else if text.starts_with('-') || paths.len() == 2 {
            return Err(format!("did not expect {text:?}\n{USAGE}").into());
        } else {
            paths.push(PathBuf::from(arg));
        }
    }
    let mut paths = paths.into_iter();
    let input = paths.next();
    let output = paths.next().unwrap_or_else(|| "enhanced.png".into());
    Ok(Options { input, output, target: target.map_or_else(Target::from_environment, Ok)? })
}

/// Writes the output, and gives a report of it.
fn run(Options { input, output, target }: &Options) -> Result<String> {
    let mut photo = input.as_deref().map_or_else(|| Photo::decode(SAMPLE), Photo::read)?;
    photo.format_for(output)?;
    let times = match &mut photo.pixels {
        DynamicImage::ImageLuma8(pixels) => enhance(pixels, target),
        DynamicImage::ImageLumaA8(pixels) => enhance(pixels, target),
        DynamicImage::ImageRgb8(pixels) => enhance(pixels, target),
        DynamicImage::ImageRgba8(pixels) => enhance(pixels, target),
        DynamicImage::ImageLuma16(pixels) => enhance(pixels, target),
        DynamicImage::ImageLumaA16(pixels) => enhance(pixels, target),
        DynamicImage::ImageRgb16(pixels) => enhance(pixels, target),
        DynamicImage::ImageRgba16(pixels) => enhance(pixels, target),
        other => Err(format!("{:?} pixels are not supported", other.color()).into()),
    }?;
    photo.write(output)?;
    let [compile, first_run, run] = [times.compile, times.first_run, times.run].map(|time| time.as_secs_f64() * 1e3);
    let width = photo.pixels.width();
    let height = photo.pixels.height();
    Ok(format!(
        "target   {target}\ncompile  {compile:.0} ms\nrun      {run:.2} ms (the first took {first_run:.2} ms)\n\
         wrote    {} ({width} x {height})",
        output.display()
    ))
}

/// Replaces `pixels` with enhanced ones. On a GPU the times include copying them there and back.
fn enhance<T: Element, P: Pixel<Subpixel = T>>(pixels: &mut ImageBuffer<P, Vec<T>>, target: &Target) -> Result<Times> {
    let channels = P::CHANNEL_COUNT.into();
    let start = Instant::now();
    let filter = Filter::<T>::new(channels)?;
    let size = [pixels.width() as usize, pixels.height() as usize, channels];
    let compiled = filter.pipeline.compile(&Schedule::auto(&filter.pipeline, target, size)?, target)?;
    let compile = start.elapsed();

    let start = Instant::now();
    let call = compiled.bind(&filter.photo, &*pixels);
    let mut enhanced = call.run(size)?;
    let first_run = start.elapsed();

    let start = Instant::now();
    call.run_into(&mut enhanced)?;
    let run = start.elapsed();
    *pixels = enhanced;
    Ok(Times { compile, first_run, run })
}
