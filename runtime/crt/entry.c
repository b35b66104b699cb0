#include "entry.h"

#include <string.h>

#include "error.h"

// By TVM's type code. A name is one of these, its bits, and for a vector, "x" and its lanes.
static const char kFamilies[][11] = {"int",    "uint",    "float",      "handle",
                                     "bfloat", "complex", "e4m3_float", "e5m2_float"};

#ifdef FERRULE_CRT_SMALL_FLOATS
// The floats of 8 and 4 bits, with DLPack's codes. Their names follow no rule.
static const struct {
  char name[16];
  DLDataType dtype;
} kSmallFloats[] = {{"float8_e4m3fn", {10, 8, 1}},  {"float8_e4m3fnuz", {11, 8, 1}},
                    {"float8_e5m2", {12, 8, 1}},    {"float8_e5m2fnuz", {13, 8, 1}},
                    {"float8_e8m0fnu", {14, 8, 1}}, {"float4_e2m1fn", {17, 4, 1}}};

static bool read_small_float(DLDataType* dtype, JsonReader* reader, Json value) {
  for (size_t i = 0; i < sizeof kSmallFloats / sizeof *kSmallFloats; ++i) {
    if (!ferrule_json_is(reader, value, kSmallFloats[i].name)) continue;
    *dtype = kSmallFloats[i].dtype;
    return true;
  }
  return false;
}

static const char* family_of(DLDataType dtype) {
  return kFamilies[dtype.code < kSmallFloats[0].dtype.code ? dtype.code : kDLFloat];
}
#else
#define read_small_float(dtype, reader, value) false
#define family_of(dtype) kFamilies[(dtype).code]
#endif

static const DLDataType kTvmBool = {kDLUInt, 1, 1};
static const DLDataType kDlpackBool = {6, 8, 1};

static bool same(DLDataType a, DLDataType b) { return memcmp(&a, &b, sizeof a) == 0; }

// Fails with 0.
static unsigned parse_count(const char** at, unsigned most) {
  unsigned count = 0;
  while (**at >= '0' && **at <= '9' && count <= most) count = count * 10 + (*(*at)++ - '0');
  return count <= most ? count : 0;
}

static bool read_dtype(DLDataType* dtype, JsonReader* reader, Json value) {
  char name[24] = "";
  const size_t length = ferrule_json_string(reader, value, name, sizeof name);
  *dtype = kTvmBool;
  if (ferrule_json_is(reader, value, "bool") || read_small_float(dtype, reader, value)) return true;
  for (size_t code = 0; code < sizeof kFamilies / sizeof *kFamilies; ++code) {
    const char* at = name + strlen(kFamilies[code]);
    if (code == kDLOpaqueHandle || memcmp(name, kFamilies[code], at - name) != 0) continue;
    *dtype = (DLDataType){(uint8_t)code, (uint8_t)parse_count(&at, UINT8_MAX), 1};
    if (*at == 'x') {
      ++at;
      dtype->lanes = (uint16_t)parse_count(&at, UINT16_MAX);
    }
    if ((size_t)(at - name) == length && dtype->bits != 0 && dtype->lanes != 0) return true;
  }
  return ferrule_json_expected(reader, value, "a known element type");
}

bool ferrule_entry_read(Entry* entry, JsonReader* reader, Json dtype, Json shape, Pool* pool) {
  entry->rank = ferrule_json_count(reader, shape);
  if (!read_dtype(&entry->dtype, reader, dtype)) return false;
  entry->shape = ferrule_pool_array(pool, entry->rank, sizeof(int64_t));
  if (entry->shape == NULL) return false;

  const size_t element_bytes = ((size_t)entry->dtype.bits * entry->dtype.lanes + 7) / 8;
  size_t elements = 1;
  // Zeros are set aside, so that the strides of an empty tensor cannot overflow either.
  size_t room = FERRULE_MAX_BYTES / element_bytes;
  int64_t* out = entry->shape;
  for (Json item = ferrule_json_first(reader, shape); item != NULL;
       item = ferrule_json_next(reader, item)) {
    const size_t extent = ferrule_json_number(reader, item, room);
    if (extent != 0) room /= extent;
    elements *= extent;
    *out++ = (int64_t)extent;
  }
  entry->elements = (int64_t)elements;
  entry->bytes = elements * element_bytes;
  return !reader->failed;
}

bool ferrule_entry_has_dtype(const Entry* entry, DLDataType dtype) {
  return same(entry->dtype, dtype) || (same(entry->dtype, kTvmBool) && same(dtype, kDlpackBool));
}

bool ferrule_entry_matches(const Entry* entry, const DLTensor* tensor) {
  if (tensor == NULL || tensor->device.device_type != kDLCPU ||
      (size_t)tensor->ndim != entry->rank || !ferrule_entry_has_dtype(entry, tensor->dtype) ||
      (tensor->shape == NULL && entry->rank != 0) || (tensor->data == NULL && entry->bytes != 0)) {
    return false;
  }
  int64_t stride = 1;
  for (size_t axis = entry->rank; axis-- > 0; stride *= entry->shape[axis]) {
    if (tensor->shape[axis] != entry->shape[axis]) return false;
    const bool steps = entry->shape[axis] != 1 && entry->bytes != 0;
    if (steps && tensor->strides != NULL && tensor->strides[axis] != stride) return false;
  }
  return true;
}

bool ferrule_entry_explain(const Entry* entry) {
  ferrule_explain(" should be a compact %s%zu", family_of(entry->dtype), (size_t)entry->dtype.bits);
  if (entry->dtype.lanes != 1) ferrule_explain("x%zu", (size_t)entry->dtype.lanes);
  ferrule_explain(" [");
  for (size_t axis = 0; axis < entry->rank; ++axis) {
    ferrule_explain("%s%zu", axis == 0 ? "" : ", ", (size_t)entry->shape[axis]);
  }
  return ferrule_explain("] on the CPU");
}
