CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    customer TEXT NOT NULL,
    status TEXT NOT NULL,
    placed TEXT NOT NULL
);
INSERT INTO orders VALUES
    (12, 'Harbour Books', 'shipped', '2026-03-02'),
    (14, 'Linden Cafe', 'pending', '2026-03-03'),
    (15, 'Harbour Books', 'on_hold', '2026-03-03'),
    (16, 'Osprey Cycles', 'pending', '2026-03-04'),
    (17, 'Linden Cafe', 'pending', '2026-03-05'),
    (18, 'Osprey Cycles', 'pending', '2026-03-05');
