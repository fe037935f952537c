CREATE TABLE orders (id INTEGER PRIMARY KEY, status TEXT NOT NULL);
INSERT INTO orders VALUES (1, 'pending'), (2, 'pending'), (3, 'pending');
