/* Copies between buffers on the host. They touch only the elements, since the gaps may be another's. */

/* Copies along the first `rank` dimensions, from the bytes at `source` to those at `destination`. */
static void kt_copy_dimensions(const halide_buffer_t *from, const uint8_t *source, const halide_buffer_t *to,
                               uint8_t *destination, int rank) {
    ptrdiff_t bytes = (ptrdiff_t)kt_element_bytes(to);
    if (!rank) {
        memmove(destination, source, (size_t)bytes);
        return;
    }
    const halide_dimension_t *read = from->dim + rank - 1, *written = to->dim + rank - 1;
    source += ((ptrdiff_t)written->min - read->min) * read->stride * bytes;
    if (rank == 1 && read->stride == 1 && written->stride == 1) {
        memmove(destination, source, (size_t)(written->extent * bytes));
        return;
    }
    for (ptrdiff_t at = 0; at < written->extent; at++)
        kt_copy_dimensions(from, source + at * read->stride * bytes, to, destination + at * written->stride * bytes,
                           rank - 1);
}

KT_WEAK void kallitype_copy_on_host(const halide_buffer_t *from, const halide_buffer_t *to) {
    if (!kt_is_empty(to)) kt_copy_dimensions(from, from->host, to, to->host, to->dimensions);
}
