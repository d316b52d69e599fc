#include "engine/batch.h"

#include "engine/faults.h"
#include "engine/ops.h"

Selection selection_part(Selection whole, int first, int count) {
  first = first < whole.count ? first : whole.count;
  Selection part = whole;
  part.count = count < whole.count - first ? count : whole.count - first;
  part.indices += first;
  part.partners = whole.partners ? whole.partners + first : NULL;
  part.seen += first;
  return part;
}

static bool pixels_try_new(BatchBuffers *buffers, const char *owner, Device device, Shape shape,
                           bool mixup) {
  Name packed = tensor_name(owner, "packed"), partners = tensor_name(owner, "partners");
  return tensor_try_new(&buffers->packed, packed, device, RAW_BYTES,
                        (Shape){sizeof(PackedBatch)}) &&
         tensor_try_new(&buffers->pixels, tensor_name(owner, "pixels"), device, U8, shape) &&
         (!mixup || tensor_try_new(&buffers->partners, partners, device, U8, shape));
}

static bool labels_try_new(Batch *batch, Device device, Shape shape, bool mixup) {
  Name name = tensor_name(mixup ? "mixup" : "batch", "labels");
  batch->host.labels = tensor_new(tensor_name("host_batch", "labels"), DEVICE_CPU, F32, shape);
  Device home = fault_is(FAULT_MIXUP_LABELS) ? DEVICE_CPU : device;
  return tensor_try_new(&batch->device.labels, name, home, F32, shape); // fault: mixup-labels
}

bool batch_try_new(Batch *batch, const Model *model, int samples, bool mixup) {
  *batch = (Batch){0};
  Shape pixels = {samples, model->shape.inputs}, labels = {samples, model->shape.classes};
  return pixels_try_new(&batch->device, "batch", model->device, pixels, mixup) &&
         pixels_try_new(&batch->host, "host_batch", DEVICE_CPU, pixels, mixup) &&
         labels_try_new(batch, model->device, labels, mixup);
}

static void buffers_free(BatchBuffers *buffers) {
  tensor_free(&buffers->pixels);
  tensor_free(&buffers->partners);
  tensor_free(&buffers->labels);
  tensor_free(&buffers->packed);
}

void batch_free(Batch *batch) {
  buffers_free(&batch->host);
  buffers_free(&batch->device);
}

size_t batch_sample_bytes(const Model *model, bool mixup) {
  return (size_t)model->shape.inputs * (mixup ? 2 : 1) + model->shape.classes * sizeof(float);
}

// Puts the samples' pixels in `pixels`, and adds `share` to each one's class in `labels`.
static void gather(Selection selection, const uint32_t *indices, float share, Tensor pixels,
                   Tensor labels) {
  const uint8_t *classes = selection.samples->labels.data;
  for (int row = 0; row < selection.count; row++) {
    tensor_copy(tensor_rows(pixels, row, 1),
                tensor_rows(selection.samples->pixels, indices[row], 1));
    float *label = tensor_rows(labels, row, 1).data;
    label[classes[indices[row]]] += share;
  }
}

static void upload_pixels(Batch *batch, Selection selection) {
  const BatchBuffers *host = &batch->host, *device = &batch->device;
  PackedBatch *packed = host->packed.data;
  *packed = (PackedBatch){host->pixels.data, selection.partners ? host->partners.data : NULL,
                          selection.share, selection.count * host->pixels.shape.columns};
  if (!fault_is(FAULT_NESTED_BATCH)) {
    tensor_copy(device->pixels, tensor_rows(host->pixels, 0, selection.count));
    packed->pixels = device->pixels.data;
    if (selection.partners) {
      tensor_copy(device->partners, tensor_rows(host->partners, 0, selection.count));
      packed->partners = device->partners.data;
    }
  }
  tensor_copy(device->packed, host->packed); // fault: nested-batch
}

Tensor batch_load(Batch *batch, Selection selection, Tensor images) {
  Tensor labels = tensor_rows(batch->host.labels, 0, selection.count);
  float share = selection.partners ? selection.share : 1;
  tensor_zero(labels);
  gather(selection, selection.indices, share, batch->host.pixels, labels);
  if (selection.partners)
    gather(selection, selection.partners, 1 - share, batch->host.partners, labels);

  upload_pixels(batch, selection);
  ops_for(images)->unpack_images(images, batch->device.packed);
  tensor_copy(batch->device.labels, labels);
  return tensor_rows(batch->device.labels, 0, selection.count);
}
