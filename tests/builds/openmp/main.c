#pragma omp declare target
float scale(float value);
#pragma omp end declare target

int main(void) {
    float values[64] = {1};
#pragma omp target teams distribute parallel for map(tofrom : values)
    for (int i = 0; i < 64; ++i) values[i] = scale(values[i]);
    return values[0] != 3;
}
