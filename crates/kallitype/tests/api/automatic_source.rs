|pipeline, schedule| {
Ok(())
}
