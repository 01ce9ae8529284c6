/* XXH64 with the seed 0, which names the capture's data. Python checks the names with the xxhash package. */

static const uint64_t PRIME[5] = {0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63,
                                  0x27D4EB2F165667C5};

static uint64_t rotated(uint64_t value, int bits) { return value << bits | value >> (64 - bits); }

static uint64_t word_at(const uint8_t *bytes, size_t nbytes) {
    uint64_t word = 0;
    memcpy(&word, bytes, nbytes);
    return word;
}

static uint64_t hash_round(uint64_t lane, uint64_t word) { return rotated(lane + word * PRIME[1], 31) * PRIME[0]; }

static uint64_t hash_of(const void *data, size_t nbytes) {
    const uint8_t *at = data, *end = at + nbytes;
    uint64_t hash = PRIME[4];
    if (nbytes >= 32) {
        uint64_t lanes[4] = {PRIME[0] + PRIME[1], PRIME[1], 0, -PRIME[0]};
        for (; end - at >= 32; at += 32)
            for (int i = 0; i < 4; i++) lanes[i] = hash_round(lanes[i], word_at(at + 8 * i, 8));
        hash = rotated(lanes[0], 1) + rotated(lanes[1], 7) + rotated(lanes[2], 12) + rotated(lanes[3], 18);
        for (int i = 0; i < 4; i++) hash = (hash ^ hash_round(0, lanes[i])) * PRIME[0] + PRIME[3];
    }
    hash += nbytes;
    for (; end - at >= 8; at += 8) hash = rotated(hash ^ hash_round(0, word_at(at, 8)), 27) * PRIME[0] + PRIME[3];
    for (; end - at >= 4; at += 4) hash = rotated(hash ^ word_at(at, 4) * PRIME[0], 23) * PRIME[1] + PRIME[2];
    for (; at < end; at++) hash = rotated(hash ^ *at * PRIME[4], 11) * PRIME[0];
    hash = (hash ^ hash >> 33) * PRIME[1];
    hash = (hash ^ hash >> 29) * PRIME[2];
    return hash ^ hash >> 32;
}
