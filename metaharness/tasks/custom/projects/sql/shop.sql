CREATE TABLE books (id INTEGER, title TEXT, genre TEXT, year INTEGER, price REAL);
CREATE TABLE shops (id INTEGER, name TEXT, city TEXT);
CREATE TABLE sales (book_id INTEGER, shop_id INTEGER, copies INTEGER);

INSERT INTO books VALUES
  (1, 'Salt Roads', 'poetry', 2014, 14.5), (2, 'Winter Maps', 'crime', 2017, 10.0),
  (3, 'Paper Boats', 'travel', 1990, 22.0), (4, 'Glass Houses', 'history', 2018, 13.5),
  (5, 'Iron Rivers', 'science', 2007, 37.5), (6, 'Quiet Streets', 'poetry', 2004, 30.0),
  (7, 'Northern Lights', 'crime', 1996, 20.0), (8, 'Hidden Valleys', 'travel', 2010, 21.0),
  (9, 'Last Trains', 'history', 1991, 26.5), (10, 'Amber Fields', 'science', 1991, 18.0),
  (11, 'Broken Clocks', 'poetry', 1991, 31.0), (12, 'Distant Shores', 'crime', 2024, 12.5),
  (13, 'Green Hours', 'travel', 1990, 9.0), (14, 'Small Islands', 'history', 2014, 21.5),
  (15, 'Silver Keys', 'science', 2003, 6.5);
INSERT INTO shops VALUES
  (1, 'Harbour', 'Leeds'), (2, 'Market', 'Porto'), (3, 'Station', 'Lyon'), (4, 'Bridge', 'Turin'),
  (5, 'Castle', 'Graz'), (6, 'Garden', 'Leeds'), (7, 'Tower', 'Porto'), (8, 'Canal', 'Lyon'),
  (9, 'Abbey', 'Turin'), (10, 'Mill', 'Graz');
INSERT INTO sales VALUES
  (1, 1, 28), (2, 8, 47), (3, 5, 2), (4, 2, 34), (5, 9, 15), (6, 6, 49), (7, 3, 29), (8, 10, 32), (9, 7, 36),
  (10, 4, 15), (11, 1, 23), (12, 8, 15), (13, 5, 44), (14, 2, 15), (15, 9, 49), (1, 7, 30), (2, 4, 19), (3, 1, 2),
  (4, 8, 27), (5, 5, 54), (6, 2, 59), (7, 9, 36), (8, 6, 42), (9, 3, 7), (10, 10, 12), (11, 7, 41), (12, 4, 47),
  (13, 1, 56), (14, 8, 19), (15, 5, 8), (1, 3, 48), (2, 10, 22), (3, 7, 58), (4, 4, 47), (5, 1, 46), (6, 8, 33),
  (7, 5, 28), (8, 2, 33), (9, 9, 54), (10, 6, 59), (11, 3, 43), (12, 10, 13), (13, 7, 20), (14, 4, 19), (15, 1, 38);
