/* The library of rebuilt.c. */
int weigh(int byte) {
    return byte * WEIGHT;
}
